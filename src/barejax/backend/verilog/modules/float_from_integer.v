// The float nearest to an unsigned integer of N bits.
module PREFIX_float_from_integer #(parameter E = 8, M = 23, N = 32) (
    input wire clk,
    input wire [N-1:0] a,
    output wire [E+M:0] y
);
    localparam X = E + 3;
    localparam W = (N > M ? N : M) + 3;
    localparam TOP = (1 << (E - 1)) + N - 2;
    reg [N-1:0] given;
    always @(posedge clk) given <= a;
    PREFIX_float_round #(E, M, W, X, 0) round (clk, 1'b0, 1'b0, 1'b0, TOP[X-1:0], {given, {W-N{1'b0}}}, y);
endmodule
