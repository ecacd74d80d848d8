package control

const (
	// The runtime may start a cycle when this share of the headroom is used.
	earliestTrigger = 0.7
	// At GOGC=100 the runtime lets any heap grow to this.
	heapMinimum = 4 * mib
	// The runtime gives a heap this much in any case, so as to finish sweeping.
	minHeadroom = 1 * mib
)

// A plan is the division of the budget at one step.
type plan struct {
	need     int64
	budget   int64 // the RSS to stay within, or Unlimited
	fatal    int64 // the RSS past which a cgroup's limit is too near, or Unlimited
	wanted   int64 // the headroom that there would be without a budget
	least    int64 // less headroom than this is thrashing
	headroom int64
	reason   string
}

// worthSaving is the least memory that is worth any CPU.
func worthSaving(rss int64) int64 { return max(mib, rss/50) }

func (p plan) room() int64 { return p.budget - p.need }

// band is the unit of hysteresis around the budget.
func (p plan) band() int64 { return max(256<<10, p.budget/50) }

// newPlan chooses the headroom. Subscribers have dropped owed bytes that the
// last cycle still found live.
func newPlan(config Config, now Sample, e estimate, owed int64) plan {
	garbage := max(0, now.Objects-now.Live)
	p := plan{need: max(0, now.RSS-now.Free-garbage-owed)}
	p.budget, p.fatal = budgets(config, now)

	base := now.Live + now.Roots
	own := int64(Unlimited / 4)
	if now.OwnPercent >= 0 {
		own = int64(min(float64(own), float64(max(base, heapMinimum))*float64(now.OwnPercent)/100))
		if now.OwnPercent == 100 {
			own = max(base, heapMinimum-now.Live)
		}
	}
	affordable := int64(min(Unlimited/4, e.cycleCost*e.rate/(earliestTrigger*config.CPUBudget)))
	floor := 2 * worthSaving(p.need)
	switch {
	case now.Pinned:
		p.wanted, p.reason = own, "GOGC was set by the operator or the program, and is left as it is"
	case own <= floor:
		p.wanted, p.reason = own, "the heap is too small for a lower GOGC to save anything"
	case own <= affordable:
		p.wanted, p.reason = own, "collecting already takes the CPU budget, so GOGC is left as it is"
	case floor < affordable:
		p.wanted, p.reason = affordable, "the heap is as small as the CPU budget allows"
	default:
		p.wanted, p.reason = floor, "cycles are cheap, and a smaller heap would save little more"
	}

	// At a quarter of the live heap, collecting costs four times the default.
	// Beyond that a dear heap loses throughput much faster than it saves memory.
	p.least = min(p.wanted, max(minHeadroom, min(affordable, base/4)))
	p.headroom = p.wanted
	if p.room() >= p.wanted {
		return p
	}
	p.headroom, p.reason = p.room(), "the heap is held to what the budget leaves"
	if p.room() >= p.least {
		return p
	}

	// Of the 25% by which a budget may be passed, the rest is left for the
	// runtime's own overshoot. Where even that cannot hold the live data,
	// squeezing gains nothing, and the headroom returns as the excess grows.
	spare := p.budget + p.budget/6 - p.need
	p.headroom = min(p.least, max(spare, base/20, minHeadroom, p.need-p.budget-p.budget/4))
	p.reason = "the live data leaves too little of the budget, which is passed so as not to thrash"
	if p.fatal-p.need < p.headroom {
		p.headroom = max(p.fatal-p.need, 0)
		p.reason = "the live data nearly fills the cgroup, so the collector runs as often as survival takes"
	}
	return p
}

// budgets turns the options and the cgroup into bounds on this process's RSS.
// Neighbours and the kernel's own charges count, through AvailableBytes.
func budgets(config Config, now Sample) (budget, fatal int64) {
	budget, fatal = Unlimited, Unlimited
	if config.MaxRSS > 0 {
		budget = config.MaxRSS
	}
	reachable := now.RSS + now.AvailableBytes
	if now.Confined {
		// The margin absorbs growth between two steps, and holds the program's
		// code, which the cgroup takes for reclaimable.
		margin := max(now.TotalBytes/16, mib)
		budget, fatal = min(budget, reachable-margin), reachable-margin/2
	}
	if config.KeepFree > 0 && now.TotalBytes > 0 {
		const margin = 0.02
		budget = min(budget, reachable-int64((config.KeepFree+margin)*float64(now.TotalBytes)))
	}
	return max(budget, 1), fatal
}

// percent is the GOGC that gives the headroom.
func (p plan) percent(now Sample, last int) int {
	if now.Pinned {
		return now.OwnPercent
	}
	share := min(float64(p.headroom)/float64(now.Live+now.Roots+1), float64(now.Live+p.headroom)/heapMinimum)
	percent := int(max(1, min(100*share+0.5, float64(now.OwnPercent))))
	// Each change stops the world, so small ones are skipped. The backstop
	// makes up for a value that stays a little high.
	if percent < now.OwnPercent && last > 0 && last <= now.OwnPercent && abs(percent-last) <= last/8 {
		return last
	}
	return percent
}

// limit is the memory limit for the runtime, which knows only its own memory.
func (p plan) limit(now Sample, last int64) int64 {
	if p.budget == Unlimited {
		return now.OwnLimit
	}
	// The runtime aims this far below its limit.
	slack := max(mib, (now.Live+p.headroom)/32)
	rss := max(p.budget, p.need+min(p.headroom, p.least)+slack)
	if p.fatal != Unlimited {
		rss = min(rss, p.fatal+mib)
	}
	limit := max(1, min(now.OwnLimit, rss-min(rss, foreign(now))))
	if limit < 1<<62 && limit < now.OwnLimit && last <= now.OwnLimit && abs(limit-last) < limit/256 {
		return last
	}
	return limit
}

// foreign is the resident memory that is not the Go runtime's. It is negative
// when the runtime has mapped much that was never touched.
func foreign(s Sample) int64 { return s.RSS - s.Mapped }

func abs[T int | int64](n T) T { return max(n, -n) }
