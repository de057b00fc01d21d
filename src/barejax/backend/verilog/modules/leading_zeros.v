// The zeros above the first bit that is set, by a tree. It is W - 1 if there is none.
module PREFIX_leading_zeros #(parameter W = 28) (
    input wire [W-1:0] digits,
    output wire [7:0] zeros
);
    localparam HALF = 1 << ($clog2(W) - 1);
    generate
        if (W <= 2) begin : leaf
            assign zeros = {7'd0, W == 2 && !digits[W-1]};
        end else begin : node
            wire [7:0] upper, lower;
            PREFIX_leading_zeros #(HALF) of_upper (digits[W-1:W-HALF], upper);
            PREFIX_leading_zeros #(W - HALF) of_lower (digits[W-HALF-1:0], lower);
            assign zeros = |digits[W-1:W-HALF] ? upper : HALF[7:0] | lower;
        end
    endgenerate
endmodule
