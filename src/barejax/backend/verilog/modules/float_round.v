// The IEEE 754 float nearest to a number, with ties to even, after two cycles. `exponent` is the
// biased one that it would have if the top bit of `digits` were set.
module PREFIX_float_round #(parameter E = 8, M = 23, W = 28, X = 11) (
    input wire clk,
    input wire sign,
    input wire is_nan,
    input wire is_infinite,
    input wire signed [X-1:0] exponent,
    input wire [W-1:0] digits,
    output reg [E+M:0] y
);
    localparam signed [X-1:0] ONE = 1;
    localparam signed [X-1:0] LARGEST = (1 << E) - 2;
    localparam [7:0] WIDTH = W[7:0];
    wire [7:0] zeros;
    wire [W-1:0] normal;
    PREFIX_normalise #(W) normalise (digits, zeros, normal);
    wire signed [X-1:0] lowered = exponent - $signed({{X-8{1'b0}}, zeros});

    reg negative, invalid, huge;
    reg [E-1:0] field;
    reg [7:0] excess;
    reg [W-1:0] held;
    wire signed [X-1:0] below = ONE - lowered;
    always @(posedge clk) begin
        negative <= sign;
        invalid <= is_nan;
        huge <= is_infinite || (lowered > LARGEST && normal[W-1]);
        field <= lowered < ONE || !normal[W-1] ? {E{1'b0}} : lowered[E-1:0];
        excess <= lowered >= ONE ? 8'd0 : below > $signed({{X-8{1'b0}}, WIDTH}) ? WIDTH : below[7:0];
        held <= normal;
    end

    // A subnormal number gives up as many digits as its exponent is too low.
    wire [W-1:0] kept = held >> excess;
    wire lost = |(held & ~({W{1'b1}} << excess)) || |kept[W-M-3:0];
    wire up = kept[W-M-2] && (lost || kept[W-M-1]);
    wire [E+M-1:0] rounded = {field, kept[W-2:W-M-1]} + {{E+M-1{1'b0}}, up};
    always @(posedge clk)
        y <= invalid ? {1'b0, {E+1{1'b1}}, {M-1{1'b0}}} : {negative, huge ? {{E{1'b1}}, {M{1'b0}}} : rounded};
endmodule
