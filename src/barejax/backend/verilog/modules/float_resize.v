// A float of one format as the nearest of another.
module PREFIX_float_resize #(parameter E = 8, M = 23, FROM_E = 11, FROM_M = 52) (
    input wire clk,
    input wire [FROM_E+FROM_M:0] a,
    output wire [E+M:0] y
);
    localparam X = 14;
    localparam W = 56;
    localparam signed [X-1:0] REBIAS = (1 << (E - 1)) - (1 << (FROM_E - 1));
    reg [FROM_E+FROM_M:0] given;
    always @(posedge clk) given <= a;

    wire is_nan, is_infinite;
    wire signed [X-1:0] exponent;
    wire [FROM_M:0] digits;
    PREFIX_float_parts #(FROM_E, FROM_M, X) parts (given, is_nan, is_infinite, , exponent, digits);
    PREFIX_float_round #(E, M, W, X) round (
        clk, given[FROM_E+FROM_M], is_nan, is_infinite, exponent + REBIAS, {digits, {W-FROM_M-1{1'b0}}}, y
    );
endmodule
