// The remainder and the quotient of unsigned integers, a bit in each cycle. With `start`, it still
// takes the last step of the division before.
module PREFIX_divide #(parameter N = 32) (
    input wire clk,
    input wire start,
    input wire [N-1:0] a,
    input wire [N-1:0] b,
    output reg [2*N-1:0] y
);
    reg [N-1:0] divisor, rest, digits;
    wire [N:0] shifted = {rest, digits[N-1]};
    wire [N+1:0] trial = {1'b0, shifted} - {2'b0, divisor};
    wire [2*N-1:0] next = {trial[N+1] ? shifted[N-1:0] : trial[N-1:0], digits[N-2:0], !trial[N+1]};
    always @(posedge clk) begin
        y <= next;
        {rest, digits} <= start ? {{N{1'b0}}, a} : next;
        if (start) divisor <= b;
    end
endmodule
