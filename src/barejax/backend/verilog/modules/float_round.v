// The IEEE 754 float nearest to a number, with ties to even, after three cycles. `exponent` is the
// biased one that it would have if the top bit of `digits` were set. It is below 1 only with TINY.
module PREFIX_float_round #(parameter E = 8, M = 23, W = 28, X = 11, TINY = 1) (
    input wire clk,
    input wire sign,
    input wire is_nan,
    input wire is_infinite,
    input wire signed [X-1:0] exponent,
    input wire [W-1:0] digits,
    output reg [E+M:0] y
);
    localparam [X-1:0] ONE = 1;
    localparam [X-1:0] LARGEST = (1 << E) - 2;
    wire [X-1:0] above = exponent - ONE, below = ONE - exponent;
    wire is_tiny = TINY && above[X-1];
    wire [5:0] excess = |below[X-1:6] ? 6'd63 : below[5:0];
    wire [7:0] found;
    PREFIX_leading_zeros #(W) count (digits, found);

    // A subnormal number gives up as many digits as its exponent is too low.
    reg [2:0] flags, later_flags;
    reg [7:0] zeros;
    reg [X-1:0] room;
    reg [W-1:0] lowered;
    reg lost;
    always @(posedge clk) begin
        flags <= {sign, is_nan, is_infinite};
        zeros <= found;
        room <= is_tiny ? {X{1'b0}} : above;
        lowered <= is_tiny ? digits >> excess : digits;
        lost <= is_tiny && |(digits & ~({W{1'b1}} << excess));
    end

    wire [X:0] left = {1'b0, room} - {{X-7{1'b0}}, zeros};
    reg [X-1:0] field;
    reg [W-1:0] normal;
    reg was_lost;
    always @(posedge clk) begin
        {later_flags, was_lost} <= {flags, lost};
        field <= left[X-1:0] + ONE;
        normal <= lowered << (left[X] ? room[7:0] : zeros);
    end

    wire up = normal[W-M-2] && (was_lost || |normal[W-M-3:0] || normal[W-M-1]);
    wire [E+M-1:0] kept = {normal[W-1] ? field[E-1:0] : {E{1'b0}}, normal[W-2:W-M-1]};
    wire is_huge = later_flags[0] || (normal[W-1] && field > LARGEST);
    always @(posedge clk)
        if (later_flags[1]) y <= {1'b0, {E+1{1'b1}}, {M-1{1'b0}}};
        else y <= {later_flags[2], is_huge ? {{E{1'b1}}, {M{1'b0}}} : kept + {{E+M-1{1'b0}}, up}};
endmodule
