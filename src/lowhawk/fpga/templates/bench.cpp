// Drives the accelerator's ports as a processor, a DMA and a DRAM would, and checks their protocols.
// It takes a command on each line, and answers each with a line that starts with "ok" or "error".
#include <cstdio>
#include <cstring>
#include <deque>
#include <fstream>
#include <iostream>
#include <iterator>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "Vtop.h"
#include "Vtop___024root.h"

using Bytes = std::vector<char>;
static const uint64_t PATIENCE = 200000;  // Cycles without any word passing.
static Vtop *top;
static std::mt19937 dice;
static bool stalling;
static uint64_t now, last_move;
static FILE *taps[{{ core.taps | length }}];

static void insist(bool holds, const char *fault) {
    if (!holds) throw std::runtime_error(fault);
}

static Bytes contents(const char *name) {
    std::ifstream file(name, std::ios::binary);
    return Bytes(std::istreambuf_iterator<char>(file), {});
}

// Goes through spells of never, sometimes and always stalling, so that queues both fill and drain.
struct Mood {
    unsigned kind = 0, left = 0;
    bool goes() {
        if (!left--) kind = dice() % 5, left = dice() % 600;
        return !stalling || kind > 1 || (kind && dice() % 2);
    }
};

{% if core.memory_bytes %}
// One budget of bytes serves reads and writes, in turn. A write takes effect only when it is answered.
struct Dram {
    struct Burst { uint64_t at, words, id, due; Bytes data; };
    static const size_t WORD = sizeof top->m_axi_rdata;
    Bytes bytes = Bytes({{ core.memory_bytes }});
    std::deque<Burst> reads, writes, answers;
    double budget = 0;
    bool writes_next = false;
    Mood addresses, data;

    Burst burst(uint64_t address, unsigned length, unsigned size, unsigned kind, unsigned id) {
        uint64_t at = address - {{ address }}, count = (length + 1) * WORD;
        insist(at < bytes.size() && at + count <= bytes.size(), "a burst left the accelerator's memory");
        insist((1u << size) == WORD && kind == 1 && length < 16 && address % WORD == 0, "a burst had a wrong form");
        insist(address % 4096 + count <= 4096, "a burst crossed a 4 kB boundary");
        return {at, length + 1u, id, now + {{ board.dram_latency_cycles }}, {}};
    }

    void drive() {
        bool takes = addresses.goes(), moves = data.goes();
        top->m_axi_arready = takes && reads.size() < {{ bursts }};
        top->m_axi_awready = takes && writes.size() + answers.size() < {{ bursts }};
        top->m_axi_bvalid = !answers.empty() && answers[0].due <= now;
        budget = std::min(budget + {{ board.dram_bytes_per_cycle }}, 2.0 * std::max<double>(WORD, {{ board.dram_bytes_per_cycle }}));
        bool may_read = moves && !reads.empty() && reads[0].due <= now;
        bool may_write = moves && !writes.empty() && top->m_axi_wvalid;
        if (budget < 2 * WORD && may_read && may_write) (writes_next ? may_read : may_write) = false;
        top->m_axi_wready = may_write && budget >= WORD;
        if ((top->m_axi_rvalid = may_read && budget >= WORD)) {
            memcpy(&top->m_axi_rdata, &bytes[reads[0].at], WORD);
            top->m_axi_rid = reads[0].id, top->m_axi_rlast = reads[0].words == 1;
        }
    }

    void sample() {
        if (top->m_axi_rvalid) {
            insist(top->m_axi_rready, "it held up a read");
            budget -= WORD, writes_next = true, last_move = now, reads[0].at += WORD;
            if (!--reads[0].words) reads.pop_front();
        }
        if (top->m_axi_wready) {
            Burst &own = writes[0];
            insist(top->m_axi_wvalid && top->m_axi_wlast == (own.words == 1), "a write's WVALID or WLAST was wrong");
            own.data.insert(own.data.end(), (char *)&top->m_axi_wdata, (char *)&top->m_axi_wdata + WORD);
            budget -= WORD, writes_next = false, own.due = now + {{ board.dram_latency_cycles }};
            if (!--own.words) answers.push_back(own), writes.pop_front();
        }
        if (top->m_axi_bvalid && top->m_axi_bready) {
            memcpy(&bytes[answers[0].at], answers[0].data.data(), answers[0].data.size());
            answers.pop_front();
        }
{% for channel, queue in (("ar", "reads"), ("aw", "writes")) %}
        if (top->m_axi_{{ channel }}valid && top->m_axi_{{ channel }}ready)
            {{ queue }}.push_back(burst({% for name in ("addr", "len", "size", "burst", "id") %}top->m_axi_{{ channel }}{{ name }}{{ ", " if not loop.last }}{% endfor %}));
{% endfor %}
    }
};
{% else %}
struct Dram {
    Bytes bytes;
    void drive() {}
    void sample() {}
};
{% endif %}
static Dram dram;

// The first half of a cycle, after which the handshakes can be read.
static void settle() {
    dram.drive();
    top->aclk = 0;
    top->eval();
}

static void rise() {
    dram.sample();
{% for at in range(core.taps | length) %}
    if (top->rootp->{{ top }}__DOT__tap{{ at }}_fires && taps[{{ at }}]) {
        fwrite(&top->rootp->{{ top }}__DOT__tap{{ at }}, sizeof top->rootp->{{ top }}__DOT__tap{{ at }}, 1, taps[{{ at }}]);
        last_move = now;
    }
{% endfor %}
    top->aclk = 1;
    top->eval();
    insist(++now - last_move < PATIENCE, "it hung");
}

static uint32_t access(bool writes, uint32_t address, uint32_t value) {
    top->s_axi_awaddr = top->s_axi_araddr = address, top->s_axi_wdata = value, top->s_axi_wstrb = 15;
    top->s_axi_awvalid = writes, top->s_axi_arvalid = !writes, last_move = now;
    for (int data_in = dice() % 3;; data_in--) {
        if (!data_in) top->s_axi_wvalid = writes;
        top->s_axi_bready = top->s_axi_rready = dice() % 2;
        settle();
        bool aw = top->s_axi_awready, w = top->s_axi_wready, ar = top->s_axi_arready;
        bool done = writes ? top->s_axi_bvalid && top->s_axi_bready : top->s_axi_rvalid && top->s_axi_rready;
        insist(!done || !(top->s_axi_awvalid || top->s_axi_wvalid || top->s_axi_arvalid), "a register answered too soon");
        value = top->s_axi_rdata;
        rise();
        top->s_axi_awvalid &= !aw, top->s_axi_wvalid &= !w, top->s_axi_arvalid &= !ar;
        if (done) return value;
    }
}

// Sends in.bin and receives out.bin. As each frame's answer ends, it prints the cycles since the start.
static void transfer(size_t frames, size_t answer_bytes) {
    Bytes given = contents("in.bin"), received;
    for (size_t at = 0; at < std::size(taps); at++) taps[at] = fopen(("tap" + std::to_string(at)).c_str(), "wb");
    Mood sender, receiver;
    uint64_t start = last_move = now, offered = 0;
    bool waited = false;
    for (size_t sent = 0; received.size() < frames * answer_bytes;) {
        if (sender.goes() && sent < given.size()) top->s_axis_tvalid = 1;
        top->s_axis_tdata = dice();
        if (top->s_axis_tvalid) memcpy(&top->s_axis_tdata, &given[sent], 8);
        top->m_axis_tready = receiver.goes();
        settle();
        insist(!waited || (top->m_axis_tvalid && top->m_axis_tdata == offered), "it withdrew an answer");
        bool sends = top->s_axis_tvalid && top->s_axis_tready;
        waited = top->m_axis_tvalid && !top->m_axis_tready, offered = top->m_axis_tdata;
        if (top->m_axis_tvalid && top->m_axis_tready) {
            received.insert(received.end(), (char *)&offered, (char *)&offered + 8);
            insist(top->m_axis_tlast == (received.size() == frames * answer_bytes), "TLAST was not at the batch's end");
            if (received.size() % answer_bytes == 0) std::cout << "frame " << now - start << std::endl;
        }
        rise();
        if (sends) sent += 8, top->s_axis_tvalid = 0, last_move = now;
        insist(received.size() < frames * answer_bytes || sent == given.size(), "it answered before it had the frames");
    }
    top->m_axis_tready = 0;
    for (int idle = 0; idle < 2000; idle++) last_move = now, settle(), rise();  // Rows that no later layer reads.
    for (FILE *&file : taps) insist(!fclose(file), "the scratch folder is full"), file = nullptr;
    std::ofstream("out.bin", std::ios::binary).write(received.data(), received.size());
}

int main() {
    top = new Vtop;
    for (int cycle = 0; cycle < 20; cycle++) top->aresetn = cycle > 15, settle(), rise();
    std::string command;
    for (uint64_t first, second; std::cin >> command >> first >> second;) {
        try {
            uint32_t result = 0;
            if (command == "read" || command == "write") result = access(command == "write", first, second);
            if (command == "stall") stalling = first, dice.seed(second);
            if (command == "load") dram.bytes = contents("in.bin");
            if (command == "transfer") transfer(first, second);
            std::cout << "ok " << result << std::endl;
        } catch (const std::runtime_error &fault) {
            std::cout << "error " << fault.what() << ", at cycle " << now << std::endl;
        }
    }
}
