// The low Y bits of a product of signed integers.
module PREFIX_multiply #(parameter A = 16, B = 16, Y = 32) (
    input wire clk,
    input wire [A-1:0] a,
    input wire [B-1:0] b,
    output wire [Y-1:0] y
);
    reg signed [A-1:0] left;
    reg signed [B-1:0] right;
    reg signed [A+B-1:0] product;
    always @(posedge clk) begin
        left <= a;
        right <= b;
        product <= left * right;
    end
    assign y = product[Y-1:0];
endmodule
