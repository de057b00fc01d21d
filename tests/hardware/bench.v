// Drives the module `f` from beats.hex, knowing only the contract, and checks the rules of AXI4-Stream.
`timescale 1ns / 1ps
module bench;
    parameter BEATS = 0, CALLS = 1, STALL = 0, TIMEOUT = 10000000;
    reg clk = 0, rst = 1, in_valid = 0, out_ready = 0, was_waiting = 0;
    reg [31:0] beats [0:BEATS];
    reg [32:0] waiting;
    wire in_ready, out_valid, out_last;
    wire [31:0] out_data;
    wire [7:0] error;
    integer taken = 0, calls = 0, cycle = 0, seed = 7;

    f f (
        .clk(clk), .rst(rst), .error(error),
        .s_axis_tdata(in_valid ? beats[taken] : 32'bx), .s_axis_tvalid(in_valid), .s_axis_tready(in_ready),
        .m_axis_tdata(out_data), .m_axis_tvalid(out_valid), .m_axis_tready(out_ready), .m_axis_tlast(out_last)
    );
    always #1 clk = !clk;
    initial $readmemh("beats.hex", beats);

    always @(posedge clk) begin
        rst <= 0;
        cycle <= cycle + 1;
        if (!rst) begin
            if (^{in_ready, out_valid, error} === 1'bx) $display("broken: a control signal is unknown");
            if (was_waiting && {out_valid, out_last, out_data} !== {1'b1, waiting}) $display("broken: a beat changed");
            {was_waiting, waiting} <= {out_valid && !out_ready, out_last, out_data};
            if (in_valid && in_ready) begin
                $display("in %0d", cycle);
                taken <= taken + 1;
            end
            if (!in_valid || in_ready) in_valid <= taken + in_valid < BEATS && {$random(seed)} % 100 >= STALL;
            out_ready <= {$random(seed)} % 100 >= STALL;
            if (out_valid && out_ready) begin
                $display("out %0d %h %0d %0d", cycle, out_data, out_last, error);
                calls = calls + out_last;
            end
        end
        if (cycle > TIMEOUT) $display("broken: it does not finish");
        if (calls == CALLS || cycle > TIMEOUT) $finish;
    end
endmodule
