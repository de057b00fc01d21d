// The sum of two floats.
module PREFIX_float_add #(parameter E = 8, M = 23) (
    input wire clk,
    input wire [E+M:0] a,
    input wire [E+M:0] b,
    output wire [E+M:0] y
);
    localparam X = E + 3;
    localparam signed [X-1:0] ONE = 1;
    reg [E+M:0] left, right, greater, lesser;
    always @(posedge clk) begin
        {left, right} <= {a, b};
        {greater, lesser} <= left[E+M-1:0] < right[E+M-1:0] ? {right, left} : {left, right};
    end

    wire is_nan, is_infinite, other_is_infinite;
    wire signed [X-1:0] high, low;
    wire [M:0] first, second;
    PREFIX_float_parts #(E, M, X) of_greater (greater, is_nan, is_infinite, , high, first);
    PREFIX_float_parts #(E, M, X) of_lesser (lesser, , other_is_infinite, , low, second);
    wire opposed = greater[E+M] != lesser[E+M];
    // Three more digits, of which the last says whether any was lost, decide the rounding.
    wire [E-1:0] gap = high[E-1:0] - low[E-1:0];
    wire [M+3:0] aligned = {second, 3'b0} >> gap;
    wire lost = |({second, 3'b0} & ~({M+4{1'b1}} << gap));

    reg [2:0] flags, later_flags;
    reg signed [X-1:0] exponent, later_exponent;
    reg [M:0] whole;
    reg [M+4:0] term, sum;
    reg subtracts;
    always @(posedge clk) begin
        flags[2] <= greater[E+M] && !(opposed && greater[E+M-1:0] == lesser[E+M-1:0]);
        flags[1:0] <= {is_nan || (other_is_infinite && opposed), is_infinite};
        exponent <= high + ONE;
        {whole, subtracts} <= {first, opposed};
        term <= {1'b0, aligned[M+3:1], aligned[0] || lost};
        {later_flags, later_exponent} <= {flags, exponent};
        sum <= {1'b0, whole, 3'b0} + (term ^ {M+5{subtracts}}) + {{M+4{1'b0}}, subtracts};
    end
    PREFIX_float_round #(E, M, M + 5, X, 0) round (
        clk, later_flags[2], later_flags[1], later_flags[0], later_exponent, sum, y
    );
endmodule
