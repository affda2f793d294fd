package constraint

import (
	"slices"
	"sort"
	"time"
)

// maxReadings bounds a pauseClock's memory. Past it, older pauses are merged in pairs.
const maxReadings = 64

// A pauseClock runs only during pauses, and restarts at each success. It tells
// how much pause a call has sat out while nothing succeeded.
type pauseClock struct {
	readings []clockReading // at the end of each pause, the last of which may lie ahead
}

type clockReading struct {
	at    time.Time
	total time.Duration
}

func (c *pauseClock) last() clockReading {
	if len(c.readings) == 0 {
		return clockReading{}
	}
	return c.readings[len(c.readings)-1]
}

// read returns what the clock showed, or will show, at t.
func (c *pauseClock) read(t time.Time) (total time.Duration) {
	i := sort.Search(len(c.readings), func(i int) bool { return c.readings[i].at.After(t) })
	if i > 0 {
		total = c.readings[i-1].total
	}
	if i < len(c.readings) {
		total = max(total, c.readings[i].total-c.readings[i].at.Sub(t))
	}
	return total
}

// since returns the time in pauses from t to the end of the latest.
func (c *pauseClock) since(t time.Time) time.Duration { return c.last().total - c.read(t) }

// run has the clock run from now until end, which is later than any end before.
func (c *pauseClock) run(now, end time.Time) {
	c.stop(now)
	if len(c.readings) >= maxReadings {
		for i := range maxReadings / 4 {
			c.readings = slices.Delete(c.readings, i, i+1)
		}
	}
	c.readings = append(c.readings, clockReading{end, c.last().total + end.Sub(now)})
}

// stop ends a run at now.
func (c *pauseClock) stop(now time.Time) {
	if c.last().at.After(now) {
		c.readings[len(c.readings)-1] = clockReading{now, c.read(now)}
	}
}

// restart sets the clock to zero at now. A run goes on.
func (c *pauseClock) restart(now time.Time) {
	end := c.last().at
	c.readings = c.readings[:0]
	if end.After(now) {
		c.run(now, end)
	}
}
