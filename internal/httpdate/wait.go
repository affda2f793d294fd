package httpdate

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxWait is where every wait saturates, as cache lifetimes do in RFC 9111.
// At 68 years it leaves room to add to a wait without overflow.
const MaxWait = (1 << 31) * time.Second

// Wait reads one value as a wait between 0 and [MaxWait]. The value is a
// number of seconds, a duration such as "1m30s", or an instant, which is
// measured from ref: a date that [Parse] reads, or Unix time in seconds,
// milliseconds, microseconds or nanoseconds.
func Wait(s string, ref time.Time) (wait time.Duration, ok bool) {
	s = strings.TrimSpace(s)
	if n, ok := decimal(s); ok {
		// Only its size tells Unix time from a delay. These ranges are the
		// years 1998 to 2286, which include the clock of testing/synctest.
		switch {
		case 9e8 <= n && n < 1e10:
			return until(time.UnixMicro(int64(math.Round(n*1e6))), ref), true
		case 9e11 <= n && n < 1e13:
			return until(time.UnixMicro(int64(math.Round(n*1e3))), ref), true
		case 9e14 <= n && n < 1e16:
			return until(time.UnixMicro(int64(math.Round(n))), ref), true
		case 9e17 <= n && n < 1e19:
			return until(time.UnixMicro(int64(math.Round(n/1e3))), ref), true
		}
		return scale(n, time.Second), true
	}
	if d, ok := duration(s); ok {
		return d, true
	}
	if t, ok := Parse(s, ref); ok {
		return until(t, ref), true
	}
	return 0, false
}

// RetryAfter reads one header line as [Wait] does, but allows for a proxy
// having joined several values with commas; the longest wins. One unreadable
// member voids the line, or "March 10, 2026" would ask for 2026 seconds.
func RetryAfter(line string, ref time.Time) (wait time.Duration, ok bool) {
	return longest(line, func(s string) (time.Duration, bool) { return Wait(s, ref) })
}

// Millis is [RetryAfter] for a header that holds plain milliseconds.
func Millis(line string) (wait time.Duration, ok bool) {
	return longest(line, func(s string) (time.Duration, bool) {
		n, ok := decimal(s)
		return scale(n, time.Millisecond), ok
	})
}

func longest(line string, read func(string) (time.Duration, bool)) (wait time.Duration, ok bool) {
	for line != "" {
		var member string
		if member, line = cutMember(line); member == "" {
			continue
		}
		d, readable := read(member)
		if !readable {
			return 0, false
		}
		wait, ok = max(wait, d), true
	}
	return wait, ok
}

// cutMember cuts line at the first comma that is not part of a date.
func cutMember(line string) (member, rest string) {
	member, rest, found := strings.Cut(line, ",")
	if found && isWeekday(strings.TrimSpace(member)) {
		date, after, _ := strings.Cut(rest, ",")
		member, rest = line[:len(member)+1+len(date)], after
	}
	return strings.TrimSpace(member), rest
}

// decimal reads digits with an optional fraction. [strconv.ParseFloat] alone
// would also take signs, exponents, hexadecimal and NaN.
func decimal(s string) (float64, bool) {
	if strings.Trim(s, "0123456789.") != "" {
		return 0, false
	}
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil || math.IsInf(n, 1)
}

var durationSyntax = regexp.MustCompile(`^((\d+\.?\d*|\.\d+)(ns|us|µs|μs|ms|s|m|h))+$`)

// duration reads an unsigned Go duration. The syntax is checked first because
// the errors of [time.ParseDuration] do not tell garbage from overflow.
func duration(s string) (time.Duration, bool) {
	if !durationSyntax.MatchString(s) {
		return 0, false
	}
	d, err := time.ParseDuration(s)
	if err != nil {
		return MaxWait, true
	}
	return min(d, MaxWait), true
}

func scale(n float64, unit time.Duration) time.Duration {
	return time.Duration(min(math.Round(n*float64(unit)), float64(MaxWait)))
}

func until(t, ref time.Time) time.Duration {
	return min(max(t.Sub(ref), 0), MaxWait)
}
