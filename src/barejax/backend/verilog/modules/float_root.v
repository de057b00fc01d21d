// The square root of a float, a digit in each cycle.
module PREFIX_float_root #(parameter E = 8, M = 23) (
    input wire clk,
    input wire start,
    input wire [E+M:0] a,
    output wire [E+M:0] y
);
    localparam X = E + 3;
    localparam signed [X-1:0] BIAS = (1 << (E - 1)) - 1;
    reg [E+M:0] given;
    reg loading;
    always @(posedge clk) {given, loading} <= {a, start};

    wire is_nan, is_infinite, is_zero;
    wire signed [X-1:0] own;
    wire [M:0] own_digits;
    wire [7:0] zeros;
    PREFIX_float_parts #(E, M, X) parts (given, is_nan, is_infinite, is_zero, own, own_digits);
    PREFIX_leading_zeros #(M + 1) count (own_digits, zeros);
    wire [M:0] normal = own_digits << zeros;
    wire signed [X-1:0] doubled = own + BIAS - {{X-8{1'b0}}, zeros};

    reg sign, invalid, infinite;
    reg signed [X-1:0] exponent;
    reg [M+1:0] waiting, root;
    reg [M+2:0] rest;
    wire [M+4:0] brought = {rest, waiting[M+1:M]};
    wire [M+5:0] trial = {1'b0, brought} - {2'b0, root, 2'b01};
    always @(posedge clk)
        if (loading) begin
            sign <= given[E+M];
            invalid <= is_nan || (given[E+M] && !is_zero);
            infinite <= is_infinite;
            exponent <= doubled >>> 1;
            waiting <= doubled[0] ? {normal, 1'b0} : {1'b0, normal};
            root <= {M+2{1'b0}};
            rest <= {M+3{1'b0}};
        end else begin
            waiting <= waiting << 2;
            root <= {root[M:0], !trial[M+5]};
            rest <= trial[M+5] ? brought[M+2:0] : trial[M+2:0];
        end
    PREFIX_float_round #(E, M, M + 3, X, 0) round (clk, sign, invalid, infinite, exponent, {root, |rest}, y);
endmodule
