// Takes a float apart. A subnormal one has the exponent 1, and no leading digit.
module PREFIX_float_parts #(parameter E = 8, M = 23, X = 11) (
    input wire [E+M:0] x,
    output wire is_nan,
    output wire is_infinite,
    output wire is_zero,
    output wire signed [X-1:0] exponent,
    output wire [M:0] digits
);
    wire [E-1:0] field = x[E+M-1:M];
    assign is_nan = &field && |x[M-1:0];
    assign is_infinite = &field && ~|x[M-1:0];
    assign is_zero = ~|x[E+M-1:0];
    assign exponent = {{X-E{1'b0}}, field[E-1:1], field[0] || ~|field};
    assign digits = {|field, x[M-1:0]};
endmodule
