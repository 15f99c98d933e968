# Builds lowhawk.bit and lowhawk.hwh for the {{ board.name }}:    vivado -mode batch -source build.tcl
# This script has never been run in Vivado. It needs the board's files installed in Vivado.
set here [file dirname [file normalize [info script]]]
set board [lindex [get_board_parts -quiet -latest_file_version {{ board.vivado_board }}] 0]
if {$board eq ""} {
    error "Vivado has no board {{ board.vivado_board }}. Install its board files, which set up the DRAM."
}
create_project -force lowhawk [file join $here vivado] -part {{ board.part }}
set_property board_part $board [current_project]
{% for module in cores.values() %}
add_files [list [file join $here {{ module }}.v]]
{% endfor %}
update_compile_order -fileset sources_1
create_bd_design system

proc add_ip {kind name} {
    return [create_bd_cell -type ip -vlnv [lindex [get_ipdefs xilinx.com:ip:${kind}:*] end] $name]
}

proc join_bus {from to} {
    connect_bd_intf_net [get_bd_intf_pins $from] [get_bd_intf_pins $to]
}

proc join_pins {from args} {
    foreach to $args {
        connect_bd_net [get_bd_pins $from] [get_bd_pins $to]
    }
}

{% if board.family == "xc7" %}
{% set ps = {"clock": "FCLK_CLK0", "reset": "FCLK_RESET0_N", "master": "M_AXI_GP0", "slave": "S_AXI_HP0", "clocks": "ps/M_AXI_GP0_ACLK ps/S_AXI_HP0_ACLK"} %}
set ps [add_ip processing_system7 ps]
apply_bd_automation -rule xilinx.com:bd_rule:processing_system7 -config {apply_board_preset 1 make_external {FIXED_IO, DDR}} $ps
set_property -dict {CONFIG.PCW_USE_M_AXI_GP0 1 CONFIG.PCW_USE_S_AXI_HP0 1 CONFIG.PCW_FPGA0_PERIPHERAL_FREQMHZ {{ "%g" % board.mhz }}} $ps
{% else %}
{% set ps = {"clock": "pl_clk0", "reset": "pl_resetn0", "master": "M_AXI_HPM0_FPD", "slave": "S_AXI_HP0_FPD", "clocks": "ps/maxihpm0_fpd_aclk ps/saxihp0_fpd_aclk"} %}
set ps [add_ip zynq_ultra_ps_e ps]
apply_bd_automation -rule xilinx.com:bd_rule:zynq_ultra_ps_e -config {apply_board_preset 1} $ps
# The slave GP2 is S_AXI_HP0_FPD. Both ports keep their 128 bits, as PYNQ's image boots with those.
set_property -dict {
    CONFIG.PSU__USE__M_AXI_GP0 1 CONFIG.PSU__USE__M_AXI_GP1 0 CONFIG.PSU__USE__M_AXI_GP2 0 CONFIG.PSU__USE__S_AXI_GP2 1
    CONFIG.PSU__OVERRIDE__BASIC_CLOCK 0 CONFIG.PSU__CRL_APB__PL0_REF_CTRL__FREQMHZ {{ "%g" % board.mhz }}
} $ps
{% endif %}

set_property -dict {CONFIG.NUM_SI 1 CONFIG.NUM_MI {{ 2 * cores | length }}} [add_ip smartconnect control]
set_property -dict {CONFIG.NUM_SI {{ (3 if has_memory else 2) * cores | length }} CONFIG.NUM_MI 1} [add_ip smartconnect memory]
add_ip proc_sys_reset resets
join_bus ps/{{ ps.master }} control/S00_AXI
join_bus memory/M00_AXI ps/{{ ps.slave }}
join_pins ps/{{ ps.reset }} resets/ext_reset_in
join_pins ps/{{ ps.clock }} {{ ps.clocks }} control/aclk memory/aclk resets/slowest_sync_clk
join_pins resets/peripheral_aresetn control/aresetn memory/aresetn

# The driver finds each core and its DMA by name. PYNQ drives a DMA only in simple mode, without scatter-gather.
{% for name, module in cores.items() %}
{% set masters = [name ~ "_dma/M_AXI_MM2S", name ~ "_dma/M_AXI_S2MM"] + [name ~ "/m_axi"] * has_memory %}
{% set first = loop.index0 * masters | length %}
create_bd_cell -type module -reference {{ module }} {{ name }}
set_property -dict {
    CONFIG.c_include_sg 0 CONFIG.c_sg_length_width 26
    CONFIG.c_m_axi_mm2s_data_width 64 CONFIG.c_m_axis_mm2s_tdata_width 64
} [add_ip axi_dma {{ name }}_dma]
join_bus control/M0{{ 2 * loop.index0 }}_AXI {{ name }}_dma/S_AXI_LITE
join_bus control/M0{{ 2 * loop.index0 + 1 }}_AXI {{ name }}/s_axi
join_bus {{ name }}_dma/M_AXIS_MM2S {{ name }}/s_axis
join_bus {{ name }}/m_axis {{ name }}_dma/S_AXIS_S2MM
{% for master in masters %}
join_bus {{ master }} memory/S0{{ first + loop.index0 }}_AXI
{% endfor %}
join_pins ps/{{ ps.clock }} {{ name }}/aclk {{ name }}_dma/s_axi_lite_aclk {{ name }}_dma/m_axi_mm2s_aclk {{ name }}_dma/m_axi_s2mm_aclk
join_pins resets/peripheral_aresetn {{ name }}/aresetn {{ name }}_dma/axi_resetn

{% endfor %}
assign_bd_address
validate_bd_design
save_bd_design

make_wrapper -top -import -files [get_files system.bd]
set_property top system_wrapper [current_fileset]
launch_runs impl_1 -to_step write_bitstream -jobs 4
wait_on_run impl_1
if {[get_property PROGRESS [get_runs impl_1]] ne "100%"} {
    error "The implementation failed. Its logs are in vivado/lowhawk.runs."
}
foreach slack {STATS.WNS STATS.WHS} {
    if {[get_property $slack [get_runs impl_1]] < 0} {
        error "The circuit misses {{ "%g" % board.mhz }} MHz, and could give wrong boxes. Make it again with a lower --mhz."
    }
}
set project [file join $here vivado]
file copy -force [file join $project lowhawk.runs impl_1 system_wrapper.bit] [file join $here lowhawk.bit]
# Vivado 2020.2 moved what it generates from .srcs to .gen.
set handoff [lindex [glob -directory $project lowhawk.{gen,srcs}/sources_1/bd/system/hw_handoff/system.hwh] 0]
file copy -force $handoff [file join $here lowhawk.hwh]
