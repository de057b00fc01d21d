// The product of two floats.
module PREFIX_float_multiply #(parameter E = 8, M = 23) (
    input wire clk,
    input wire [E+M:0] a,
    input wire [E+M:0] b,
    output wire [E+M:0] y
);
    localparam X = E + 3;
    localparam signed [X-1:0] OFFSET = (1 << (E - 1)) - 2;
    reg [E+M:0] left, right;
    always @(posedge clk) {left, right} <= {a, b};

    wire [1:0] nan, endless, zero;
    wire signed [X-1:0] left_exponent, right_exponent;
    wire [M:0] first, second;
    PREFIX_float_parts #(E, M, X) of_left (left, nan[0], endless[0], zero[0], left_exponent, first);
    PREFIX_float_parts #(E, M, X) of_right (right, nan[1], endless[1], zero[1], right_exponent, second);

    // Of the four parts of a float32's product, the smallest is not worth a 16-bit multiplier.
    reg [2*M+1:0] product;
    generate
        if (M == 23) begin : in_parts
            wire [15:0] a_high = first[23:8], b_high = second[23:8];
            wire [7:0] a_low = first[7:0], b_low = second[7:0];
            wire [15:0] row [0:7];
            genvar k;
            for (k = 0; k < 8; k = k + 1) begin : rows
                assign row[k] = {8'd0, a_low & {8{b_low[k]}}} << k;
            end
            reg [31:0] high;
            reg [23:0] left_cross, right_cross;
            reg [15:0] low;
            always @(posedge clk) begin
                high <= a_high * b_high;
                left_cross <= a_high * b_low;
                right_cross <= a_low * b_high;
                low <= row[0] + row[1] + row[2] + row[3] + row[4] + row[5] + row[6] + row[7];
                product <= {high, low} + {16'd0, left_cross, 8'd0} + {16'd0, right_cross, 8'd0};
            end
        end else begin : at_once
            reg [2*M+1:0] whole;
            always @(posedge clk) begin
                whole <= first * second;
                product <= whole;
            end
        end
    endgenerate

    reg [2:0] flags, later_flags;
    reg signed [X-1:0] sum, exponent;
    always @(posedge clk) begin
        flags <= {left[E+M] != right[E+M], |nan || (|endless && |zero), |endless};
        sum <= left_exponent + right_exponent;
        later_flags <= flags;
        exponent <= sum - OFFSET;
    end
    PREFIX_float_round #(E, M, 2 * M + 2, X) round (
        clk, later_flags[2], later_flags[1], later_flags[0], exponent, product, y
    );
endmodule
