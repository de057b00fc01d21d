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

    reg sign, invalid, infinite;
    reg signed [X-1:0] exponent;
    reg [2*M+1:0] product;
    always @(posedge clk) begin
        sign <= left[E+M] != right[E+M];
        invalid <= |nan || (|endless && |zero);
        infinite <= |endless;
        exponent <= left_exponent + right_exponent - OFFSET;
        product <= first * second;
    end
    PREFIX_float_round #(E, M, 2 * M + 2, X) round (clk, sign, invalid, infinite, exponent, product, y);
endmodule
