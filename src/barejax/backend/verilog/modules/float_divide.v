// The quotient of two floats, a digit in each cycle.
module PREFIX_float_divide #(parameter E = 8, M = 23) (
    input wire clk,
    input wire start,
    input wire [E+M:0] a,
    input wire [E+M:0] b,
    output wire [E+M:0] y
);
    localparam X = E + 3;
    localparam signed [X-1:0] BIAS = (1 << (E - 1)) - 1;
    reg [E+M:0] left, right;
    reg loading;
    always @(posedge clk) {left, right, loading} <= {a, b, start};

    wire [1:0] nan, endless, zero;
    wire signed [X-1:0] left_exponent, right_exponent;
    wire [M:0] left_digits, right_digits;
    wire [7:0] left_zeros, right_zeros;
    PREFIX_float_parts #(E, M, X) of_left (left, nan[0], endless[0], zero[0], left_exponent, left_digits);
    PREFIX_float_parts #(E, M, X) of_right (right, nan[1], endless[1], zero[1], right_exponent, right_digits);
    PREFIX_leading_zeros #(M + 1) left_count (left_digits, left_zeros);
    PREFIX_leading_zeros #(M + 1) right_count (right_digits, right_zeros);
    wire [M:0] first = left_digits << left_zeros, second = right_digits << right_zeros;

    reg sign, invalid, infinite, vanishes;
    reg signed [X-1:0] exponent;
    reg [7:0] dividend_zeros, divisor_zeros;
    reg [M:0] divisor;
    reg [M+1:0] rest;
    reg [M+2:0] quotient;
    wire [M+2:0] trial = {1'b0, rest} - {2'b0, divisor};
    always @(posedge clk) begin
        quotient <= {quotient[M+1:0], !trial[M+2]};
        rest <= loading ? {1'b0, first} : {trial[M+2] ? rest[M:0] : trial[M:0], 1'b0};
        if (loading) begin
            sign <= left[E+M] != right[E+M];
            invalid <= |nan || &endless || &zero;
            infinite <= endless[0] || zero[1];
            vanishes <= endless[1];
            exponent <= left_exponent - right_exponent + BIAS;
            {dividend_zeros, divisor_zeros, divisor} <= {left_zeros, right_zeros, second};
        end
    end

    reg [2:0] flags;
    reg signed [X-1:0] final_exponent;
    reg [M+3:0] digits;
    always @(posedge clk) begin
        flags <= {sign, invalid, infinite};
        final_exponent <= exponent + {{X-8{1'b0}}, divisor_zeros} - {{X-8{1'b0}}, dividend_zeros};
        digits <= vanishes ? {M+4{1'b0}} : {quotient, |rest};
    end
    PREFIX_float_round #(E, M, M + 4, X) round (clk, flags[2], flags[1], flags[0], final_exponent, digits, y);
endmodule
