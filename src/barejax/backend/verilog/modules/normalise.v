// Shifts a number up until its top bit is set, by a binary search.
module PREFIX_normalise #(parameter W = 28) (
    input wire [W-1:0] digits,
    output reg [7:0] zeros,
    output reg [W-1:0] normal
);
    integer k;
    always @* begin
        zeros = 8'd0;
        normal = digits;
        for (k = 6; k >= 0; k = k - 1)
            if ((1 << k) < W && (normal >> (W - (1 << k))) == {W{1'b0}}) begin
                zeros[k] = 1'b1;
                normal = normal << (1 << k);
            end
    end
endmodule
