package egress

import (
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/glovebox/glovebox/internal/spec"
)

// maxDecisions bounds the list, whose entries the code chooses.
const maxDecisions = 256

var errClosed = errors.New("the run's proxy has closed")

// period is what the proxy has seen since the last Drain, or during a Watch. Proxy.mu guards it.
type period struct {
	decisions []spec.Connection
	// traffic holds the decision that allowed each host with which bytes have moved,
	// perhaps in an earlier period. The caps on connections bound its size.
	traffic map[target]spec.Connection
	// awaited says that ExpectDrain has been called during this period.
	awaited  bool
	requests requestList
}

func newPeriod() *period { return &period{traffic: map[target]spec.Connection{}} }

func (d *period) find(decision spec.Connection) int {
	return slices.IndexFunc(d.decisions, func(listed spec.Connection) bool { listed.Count = 0; return listed == decision })
}

// add counts a decision, and returns the entry that it was counted under.
func (d *period) add(decision spec.Connection) spec.Connection {
	if d.find(decision) < 0 && d.full(decision.Allowed) {
		decision = spec.Connection{Host: "*", Allowed: decision.Allowed, Reason: "further decisions, too many to list"}
	}
	i := d.find(decision)
	if i < 0 {
		i, d.decisions = len(d.decisions), append(d.decisions, decision)
	}
	d.decisions[i].Count++
	return decision
}

// remove takes back one count of an entry that add returned.
func (d *period) remove(entry spec.Connection) {
	i := d.find(entry)
	if d.decisions[i].Count--; d.decisions[i].Count == 0 {
		d.decisions = slices.Delete(d.decisions, i, i+1)
	}
}

// full gives each verdict a share, so that a flood of denials cannot hide what was reached.
func (d *period) full(allowed bool) bool {
	listed := 0
	for _, decision := range d.decisions {
		if decision.Allowed == allowed {
			listed++
		}
	}
	return listed >= maxDecisions
}

// list returns the decisions, and then each host that had traffic and is not among those allowed.
func (d *period) list() []spec.Connection {
	for _, decision := range d.decisions {
		if decision.Allowed {
			delete(d.traffic, target{decision.Host, decision.Port})
		}
	}
	return append(d.decisions, slices.SortedFunc(maps.Values(d.traffic), func(a, b spec.Connection) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port))
	})...)
}

// Seen is what the proxy has seen in a period.
type Seen struct {
	Connections []spec.Connection
	Requests    []spec.HTTPRequest
	Warnings    []string
}

func (d *period) seen() Seen {
	requests, warnings := d.requests.list()
	return Seen{d.list(), requests, warnings}
}

// whileOpen changes the proxy's state, unless Close has begun. From then on the
// record is final, so the error forbids whatever the change would have recorded.
func (p *Proxy) whileOpen(change func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life.Err() != nil {
		return errClosed
	}
	change()
	return nil
}

// periods returns those in which a decision made now is counted.
func (p *Proxy) periods() []*period {
	if len(p.watches) > 0 && !p.period.awaited {
		return p.watches
	}
	return append(slices.Clip(p.watches), p.period)
}

// count adds a decision to the periods, and returns the entry that each counted it under.
func (p *Proxy) count(decision spec.Connection) map[*period]spec.Connection {
	entries := map[*period]spec.Connection{}
	for _, in := range p.periods() {
		entries[in] = in.add(decision)
	}
	return entries
}

// recordDenial counts a decision after which nothing is sent.
func (p *Proxy) recordDenial(decision spec.Connection) {
	_ = p.whileOpen(func() { p.count(decision) })
}

// recordAttempt counts an allowed connection before its name is looked up, since
// the run may end at any moment after that. Should the attempt fail or be denied
// later, revise replaces that count, unless a Drain has reported it already.
func (p *Proxy) recordAttempt(to target, rule Rule) (revise func(error), err error) {
	var entries map[*period]spec.Connection
	err = p.whileOpen(func() { entries = p.count(decide(to, rule, nil)) })
	return func(cause error) {
		_ = p.whileOpen(func() {
			for _, in := range p.periods() {
				if entry, counted := entries[in]; counted {
					in.remove(entry)
				}
				in.add(decide(to, rule, cause))
			}
		})
	}, err
}

// recordTraffic notes that bytes move between the proxy and a host.
func (p *Proxy) recordTraffic(to target, rule Rule) error {
	return p.whileOpen(func() {
		for _, in := range p.periods() {
			if _, noted := in.traffic[to]; !noted {
				decision := decide(to, rule, nil)
				decision.Count = 1
				in.traffic[to] = decision
			}
		}
	})
}

// Drain returns the decisions made since the last call, oldest first, and
// starts the caps afresh for a kept sandbox's next run. Every host with which
// bytes have moved since then is listed as allowed, however old its connection.
func (p *Proxy) Drain() []spec.Connection { return p.DrainAll().Connections }

// DrainAll is Drain, with the requests and the warnings.
func (p *Proxy) DrainAll() Seen {
	p.settleDoubts()
	p.mu.Lock()
	defer p.mu.Unlock()
	decisions := p.period.seen()
	p.period = newPeriod()
	p.dials.Store(0)
	p.bytes.Store(0)
	return decisions
}

// Watch collects decisions for one of several commands that run at once. The proxy
// cannot tell whose a connection is, so every watch gets it. What a watch has is left
// out of the next Drain. Stop returns the decisions, and starts the caps afresh.
func (p *Proxy) Watch() (stop func() Seen) {
	p.mu.Lock()
	defer p.mu.Unlock()
	watch := newPeriod()
	p.watches = append(p.watches, watch)
	return func() Seen {
		p.settleDoubts()
		p.mu.Lock()
		defer p.mu.Unlock()
		p.watches = slices.DeleteFunc(p.watches, func(other *period) bool { return other == watch })
		p.dials.Store(0)
		p.bytes.Store(0)
		return watch.seen()
	}
}

// ExpectDrain makes the next Drain have every decision from now on, even those that a watch has too.
func (p *Proxy) ExpectDrain() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.period.awaited = true
}
