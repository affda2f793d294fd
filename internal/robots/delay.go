package robots

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// crawlDelay reads "10", ".5" or "[5]". It returns zero for what it cannot read.
func crawlDelay(value string) time.Duration {
	n, rest := number(strings.TrimLeft(value, `["'+`))
	size, _ := unit(rest)
	return seconds(n * size)
}

// requestRate reads "1/5" or "10/1m" as the gap between requests, or else returns zero.
// It ignores a time of day after the rate, which so holds all day.
func requestRate(value string) time.Duration {
	count, period, ok := strings.Cut(value, "/")
	requests, _ := number(count)
	if !ok || requests == 0 {
		return 0
	}
	n, rest := number(period)
	size, named := unit(rest)
	if named && rest == strings.TrimSpace(period) { // a unit alone, as in "10/m"
		n = 1
	}
	return seconds(n * size / requests)
}

// number reads the decimal that s begins with, or zero. A comma serves as a point.
func number(s string) (n float64, rest string) {
	s = strings.TrimSpace(s)
	rest = strings.TrimLeft(s, "0123456789.,")
	digits := strings.ReplaceAll(s[:len(s)-len(rest)], ",", ".")
	n, _ = strconv.ParseFloat(strings.TrimRight(digits, "."), 64) // zero if malformed, infinite if huge
	return min(n, math.MaxFloat64), rest
}

// unit returns the seconds in the unit that s begins with, or one if it names none.
func unit(s string) (size float64, named bool) {
	switch strings.ToLower(firstWord(s)) {
	case "ms":
		return 1e-3, true
	case "s", "sec", "second", "seconds":
		return 1, true
	case "m", "min", "minute", "minutes":
		return 60, true
	case "h", "hour", "hours":
		return 60 * 60, true
	case "d", "day", "days":
		return 24 * 60 * 60, true
	}
	return 1, false
}

func seconds(n float64) time.Duration {
	ns := math.Round(n * float64(time.Second))
	if ns >= math.MaxInt64 {
		return math.MaxInt64
	}
	return time.Duration(ns)
}
