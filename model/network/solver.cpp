#include "network/solver.hpp"

#include "network/platform_file.hpp"
#include "network/simgrid_compat.hpp"

#include <simgrid/kernel/Timer.hpp>
#include <simgrid/kernel/routing/StarZone.hpp>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <unordered_map>

namespace dartio
{
namespace
{

using simgrid::kernel::timer::Timer;

// Every flow goes between the same two hosts, over the links that were set just before it
// started. So a machine of any size and shape costs SimGrid nothing to build.
class ExplicitRouteZone : public routing::StarZone
{
public:
    ExplicitRouteZone() : StarZone("flows") {}

    void set_route(const std::vector<s4u::Link *> &links) { links_ = &links; }

    void get_local_route(const routing::NetPoint * /*from*/, const routing::NetPoint * /*to*/,
                         routing::Route *route, double * /*latency*/) override
    {
        for (const s4u::Link *link : *links_)
            route->link_list_.push_back(link->get_impl());
    }

private:
    const std::vector<s4u::Link *> *links_ = nullptr;
};

class SimGridSolver final : public Solver
{
public:
    explicit SimGridSolver(const Scenario &scenario) : engine_("dartio-model")
    {
        std::signal(SIGINT, SIG_DFL); // SimGrid's handler lists its actors, and there are none
        xbt_log_control_set("root.threshold:warning");
        // SimGrid's default is fitted to TCP. RMA has no slow start, window or returning traffic.
        s4u::Engine::set_config("network/model:CM02");
        s4u::Engine::set_config("network/crosstraffic:0");
        s4u::Engine::set_config("network/TCP-gamma:0");

        if (const std::optional<std::string> &file = scenario.platform.simgrid_file)
            platform_ = std::make_unique<PlatformFile>(
                engine_, *file, scenario.compute_nodes() + scenario.staging_nodes());
        else
            build_empty_platform();
        CompletionSource::on_completion_cb(
            [this](const s4u::Activity &activity) { note_completion(&activity); });
    }

    bool has_platform() const override { return platform_ != nullptr; }
    void check_route(Ends ends) const override { platform_->check_route(ends); }

    Link *add_link(double bytes_per_s) override
    {
        std::string name = std::to_string(link_count_++);
        return dartio::add_link(link_zone_->get_iface(), name, bytes_per_s)->seal();
    }

    void start_flow(const std::vector<Link *> &links, uint64_t size_bytes, Callback done) override
    {
        zone_->set_route(links);
        send(from_, to_, size_bytes, std::move(done));
    }

    void start_flow(Ends ends, uint64_t size_bytes, Callback done) override
    {
        send(platform_->host(ends.from), platform_->host(ends.to), size_bytes, std::move(done));
    }

    void run(Events &events) override
    {
        events_ = &events;
        align_clocks();
        arm_timer();
        engine_.run();
    }

private:
    struct Flow {
        uint64_t order;
        s4u::CommPtr comm;
        Callback done;
    };

    void build_empty_platform()
    {
        zone_ = new ExplicitRouteZone(); // the engine deletes it
        adopt_zone(engine_, zone_);
        from_ = add_host(zone_->get_iface(), "from");
        to_ = add_host(zone_->get_iface(), "to");
        link_zone_ = std::make_unique<routing::StarZone>("links");
        link_zone_->set_network_model(zone_->get_network_model());
    }

    void send(s4u::Host *from, s4u::Host *to, uint64_t size_bytes, Callback done)
    {
        if (flows_.empty())
            align_clocks();
        s4u::CommPtr comm = s4u::Comm::sendto_async(from, to, size_bytes);
        flows_.emplace(comm.get(), Flow{flows_started_++, comm, std::move(done)});
    }

    void align_clocks()
    {
        aligned_ns_ = events_->now_ns();
        aligned_s_ = s4u::Engine::get_clock();
    }

    // SimGrid still uses the Comm after its callback, so an event releases it.
    void note_completion(const s4u::Activity *activity)
    {
        completed_.push_back(activity);
        if (completed_.size() > 1)
            return;
        double since_s = s4u::Engine::get_clock() - aligned_s_;
        uint64_t due_ns = aligned_ns_ + transfer_ns(std::round(since_s * 1e9), 1e9);
        events_->after(due_ns - std::min(due_ns, events_->now_ns()), [this] { finish_flows(); });
        arm_timer();
    }

    // Flows that end together are reported in the order they started. SimGrid's own order depends
    // on their routes and on unrelated flows, and a scheduler would make much of the difference.
    void finish_flows()
    {
        std::sort(completed_.begin(), completed_.end(), [this](const auto *a, const auto *b) {
            return flows_.at(a).order < flows_.at(b).order;
        });
        for (const s4u::Activity *activity : completed_) {
            Callback done = std::move(flows_.at(activity).done);
            flows_.erase(activity);
            done();
        }
        completed_.clear();
    }

    // SimGrid holds one timer, for the earliest event. A timer for each would cost several times as
    // much, and lose the order of simultaneous events.
    void arm_timer()
    {
        if (events_->empty() || (timer_ && timer_due_ns_ == events_->next_due_ns()))
            return;
        if (timer_)
            timer_->remove();
        timer_due_ns_ = events_->next_due_ns();
        double date_s = aligned_s_ + seconds(timer_due_ns_ - aligned_ns_);
        timer_ = Timer::set(std::max(date_s, s4u::Engine::get_clock()), [this] { run_events(); });
    }

    void run_events()
    {
        timer_ = nullptr;
        do
            events_->run_next_instant();
        while (flows_.empty() && !events_->empty());
        arm_timer();
    }

    s4u::Engine engine_;
    std::unique_ptr<PlatformFile> platform_; // or else the four that follow
    ExplicitRouteZone *zone_ = nullptr;
    s4u::Host *from_ = nullptr, *to_ = nullptr;
    // A running engine seals its zones against new links. This one has no parent, and stays open.
    std::unique_ptr<routing::StarZone> link_zone_;
    uint64_t link_count_ = 0, flows_started_ = 0;
    std::unordered_map<const s4u::Activity *, Flow> flows_;
    std::vector<const s4u::Activity *> completed_;

    Events *events_ = nullptr;
    uint64_t aligned_ns_ = 0; // the same moment on the events' clock ...
    double aligned_s_ = 0;    // ... and on SimGrid's
    Timer *timer_ = nullptr;
    uint64_t timer_due_ns_ = 0;
};

} // namespace

std::unique_ptr<Solver> make_solver(const Scenario &scenario)
{
    return std::make_unique<SimGridSolver>(scenario);
}
} // namespace dartio
