package constraint

import "time"

const (
	// timerSlack is how late a timer may be. A learned rate gets the burst to make up for it.
	timerSlack = 5 * time.Millisecond
	// slotPatience is how long attempts that do not end, such as long polls, can keep a learned concurrency full.
	slotPatience = 30 * time.Second
)

// Learned keeps attempts to the rate or the concurrency that a controller finds from the host's
// refusals. It follows the pause in the gate's list, and is forgotten after ten minutes without traffic.
type Learned struct {
	Pause *Pause

	controller *controller // nil until the host pushes back
	bucket     Rate
	share      float64 // of the limit that is this process's
}

// Check implements [Constraint].
func (l *Learned) Check(now time.Time, d *Demand) Hold {
	if !l.Active(now) {
		return Hold{}
	}
	if slots := int64(float64(l.Concurrency(now)) * l.share); l.controller.bySlots && d.Load.InFlight >= max(slots, 1) {
		if stuck := d.Load.LastStart.Add(slotPatience + Seconds(4*float64(l.controller.latency.mean))); now.Before(stuck) {
			return Hold{Cause: ByConcurrency, Until: stuck, Share: 1 / float64(max(slots, 1))}
		}
	}
	h := l.bucket.Check(now, d)
	h.Wary = l.controller.descending()
	if l.controller.bySlots || l.controller.estimate == 0 {
		h.Bound = time.Time{} // such a rate changes too fast to refuse a call by it
	}
	return h
}

// Charge implements [Constraint].
func (l *Learned) Charge(now time.Time, a *Attempt) {
	if !l.Active(now) {
		l.Forget(now)
		return
	}
	c := l.controller
	a.pressed = now.Sub(c.sentAt).Seconds()*c.rate() < 1.5
	if c.bySlots {
		a.pressed = a.Alongside+1 >= c.concurrency()
	}
	c.sentAt = now
	l.bucket.Charge(now, a)
	a.paced = a.paced || l.controller.limit > 0
}

// Judge takes in a refusal before the gate's constraints do, and says in o whether and for how long to guess at a pause.
func (l *Learned) Judge(now time.Time, a *Attempt, o *Outcome) {
	if l.controller == nil {
		l.controller = newController(now)
	}
	if c := l.controller; o.Wait <= 0 && c.wave.cutAt.IsZero() && l.Pause.blames(a) { // which says nothing of the host's limit
		c.cycle.refused++
		o.Step = 0
		return
	}
	var pause bool
	if o.Heeded, pause = l.controller.refused(now, a, o.Overloaded, o.Wait > 0); pause && o.Step > 0 {
		o.Step = max(o.Step, l.controller.step())
	} else {
		o.Step = 0
	}
	o.Tolerated = !o.Heeded && l.controller.noise.share > 0
}

// Report implements [Constraint].
func (l *Learned) Report(now time.Time, a *Attempt, o *Outcome) {
	switch c := l.controller; {
	case c == nil:
	case a == nil:
		if o.Resume.Equal(now) {
			c.last, c.wave.resume = now, Earlier(c.wave.resume, now)
		}
	case o.Heeded:
		c.cut(now, l.Pause.Until(), o.Load.Started+uint64(o.Load.Elsewhere))
	case o.Throttled && !o.Explained(): // noise, whose pause is no rest
		c.last = Later(c.last, l.Pause.Until())
	case o.Accepted:
		c.unanswered = o.Load.Unanswered
		if o.NewLesson = c.accepted(now, a); o.NewLesson {
			o.Rate, o.Concurrency = l.Rate(now), l.Concurrency(now)
		}
	}
	l.bucket.Report(now, a, o)
	l.Share(now, l.share)
	o.Loosened = true
}

// Active reports whether the host has pushed back lately. l may be nil.
func (l *Learned) Active(now time.Time) bool {
	return l != nil && l.controller != nil && now.Sub(l.controller.last) < learnedFor
}

// Forget drops all that has been learned.
func (l *Learned) Forget(now time.Time) {
	l.controller = nil
	l.Share(now, l.share)
}

// Share sets the part of the limit that is this process's.
func (l *Learned) Share(now time.Time, share float64) {
	l.share = share
	rate, burst := l.Ceiling(now)
	l.bucket.Set(now, rate*share, int(float64(burst)*share), true)
}

// Ceiling returns the rate in force, or zero, and its burst. l may be nil.
func (l *Learned) Ceiling(now time.Time) (rate float64, burst int) {
	if l.Active(now) {
		rate = l.controller.rate()
	}
	return rate, 1 + int(rate*timerSlack.Seconds())
}

// Rate returns the rate in force if the host is thought to limit that, and otherwise zero. l may be nil.
func (l *Learned) Rate(now time.Time) float64 {
	if !l.Active(now) || l.controller.estimate == 0 || l.controller.bySlots {
		return 0
	}
	return l.controller.limit
}

// Concurrency returns the concurrency in force, or zero. l may be nil.
func (l *Learned) Concurrency(now time.Time) int {
	if !l.Active(now) {
		return 0
	}
	return int(l.controller.concurrency())
}

// Bucket returns the bucket that keeps the rate.
func (l *Learned) Bucket() *Rate { return &l.bucket }

// Explains reports whether the host has been known to shut for about as long as it now has, and to open again.
func (l *Learned) Explains(now time.Time) bool {
	if !l.Active(now) || l.controller.limit == 0 {
		return false
	}
	c := l.controller
	return c.wave.cutAt.IsZero() || now.Sub(c.wave.cutAt) < max(c.history.longest, time.Second)*3/2
}
