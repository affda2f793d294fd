package policyfile

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/polite/polite"
)

// These errors follow the quoted value in a message.
var (
	errNotPositive = errors.New("is not positive")
	errNumber      = errors.New("is not a number: write one as in 3 or 0.5")
	errComma       = errors.New("has a comma, which could mark thousands or decimals: write as in 1500 or 1.5")
	errPoint       = errors.New("has a point that could mark thousands or decimals: write as in 1500 or 1.5")
	errOctal       = errors.New("has a leading zero, which could mean octal: remove it")
	errRange       = errors.New("is out of range: give a less extreme value")
	errFraction    = errors.New("is not a whole number: round it")
	errNoUnit      = errors.New("has no unit: write as in 500ms, 30s, 5m, 2h or 1d")
	errDuration    = errors.New("is not a duration: write as in 500ms, 30s, 5m, 1h30m or 1d")
	errMonth       = errors.New("has an M, which could mean minutes or months: write min, or a number of days as in 30d")
	errShare       = errors.New("is not a share above 0 and at most 1: write as in 0.5 or 50%")
	errSize        = errors.New("is not a size: write as in 500kB, 32MiB or 1GB, or a number of bytes")
	errRate        = errors.New("is not a rate: write as in 2/s, 120/min, 5000/h or 20/10s")
)

var (
	decimal        = regexp.MustCompile(`^[+-]?(\d+(_\d+)*\.?\d*|\.\d+)([eE][+-]?\d+)?$`)
	maybeThousands = regexp.MustCompile(`^[1-9]\d{0,2}\.\d\d0$`) // nobody pads a fraction like 1.500
	maybeOctal     = regexp.MustCompile(`^0\d+$`)
	durationPart   = regexp.MustCompile(`^ ?(\d+\.?\d*|\.\d+) ?(\pL+)`)
	sizeForm       = regexp.MustCompile(`^([\d.,_+-]+) ?(?:([kmgt])(i?)b|b|bytes?)?$`)
	rateForm       = regexp.MustCompile(`^(?i)([\d.,_+e-]+) ?(?:r|reqs?|requests?)? ?(?:(?:/|per ) ?(.+))?$`)
)

var units = func() map[string]time.Duration {
	units := map[string]time.Duration{}
	for d, names := range map[time.Duration]string{
		time.Microsecond:   "us µs μs",
		time.Millisecond:   "ms msec millisecond milliseconds",
		time.Second:        "s sec secs second seconds",
		time.Minute:        "m min mins minute minutes",
		time.Hour:          "h hr hrs hour hours",
		24 * time.Hour:     "d day days",
		7 * 24 * time.Hour: "w week weeks",
	} {
		for name := range strings.FieldsSeq(names) {
			units[name] = d
		}
	}
	return units
}()

// parseNumber reads a positive decimal number.
func parseNumber(s string) (float64, error) {
	switch {
	case strings.Contains(s, ","):
		return 0, errComma
	case !decimal.MatchString(s):
		return 0, errNumber
	case maybeThousands.MatchString(s):
		return 0, errPoint
	}
	n, err := strconv.ParseFloat(strings.ReplaceAll(s, "_", ""), 64)
	switch {
	case err != nil:
		return 0, errRange
	case n <= 0:
		return 0, errNotPositive
	case maybeOctal.MatchString(s):
		return 0, errOctal
	}
	return n, nil
}

// A share is a part of a whole.
type share float64

// parseShare reads a fraction or a percentage.
func parseShare(s string) (share, error) {
	s, percent := strings.CutSuffix(s, "%")
	n, err := parseNumber(strings.TrimSpace(s))
	if err == nil && percent {
		n, err = parseNumber(strconv.FormatFloat(n, 'f', -1, 64) + "e-2") // dividing would round twice
	}
	if errors.Is(err, errNumber) || n > 1 {
		return 0, errShare
	}
	return share(n), err
}

func parseCount(s string) (int, error) {
	n, err := parseNumber(s)
	switch {
	case err != nil:
		return 0, err
	case n != math.Trunc(n):
		return 0, errFraction
	case n > math.MaxInt32: // so that a file means the same on every platform
		return 0, errRange
	}
	return int(n), nil
}

// parseDuration reads a positive sum of numbers with units. Unlike
// [time.ParseDuration] it takes spaces, days and whole words.
func parseDuration(s string) (time.Duration, error) {
	switch _, err := parseNumber(s); {
	case errors.Is(err, errNotPositive), errors.Is(err, errComma):
		return 0, err
	case decimal.MatchString(s):
		return 0, errNoUnit
	}
	var total float64
	for more := true; more; more = s != "" {
		m := durationPart.FindStringSubmatch(s)
		if m == nil {
			return 0, errDuration
		}
		n, err := strconv.ParseFloat(m[1], 64)
		unit, ok := units[strings.ToLower(m[2])]
		switch {
		case m[2] == "M":
			return 0, errMonth
		case err != nil || !ok:
			return 0, errDuration
		}
		total += math.Round(n * float64(unit))
		s = s[len(m[0]):]
	}
	switch {
	case total == 0:
		return 0, errNotPositive
	case total < float64(time.Microsecond) || total >= math.MaxInt64:
		return 0, errRange
	}
	return time.Duration(total), nil
}

// parseSize reads a number of bytes, in which a kB is 1,000 and a KiB 1,024.
func parseSize(s string) (int64, error) {
	m := sizeForm.FindStringSubmatch(strings.ToLower(s))
	if m == nil {
		return 0, errSize
	}
	n, err := parseNumber(m[1])
	prefix, binary := m[2], m[3] != ""
	switch power := float64(strings.Index("kmgt", prefix) + 1); {
	case err != nil:
		return 0, err
	case prefix == "" && n != math.Trunc(n):
		return 0, errFraction
	case binary:
		n *= math.Pow(1024, power)
	case prefix != "":
		n *= math.Pow(1000, power)
	}
	if n < 1 || n >= math.MaxInt64 {
		return 0, errRange
	}
	return int64(math.Round(n)), nil
}

// parseRate reads a number of requests, in a second unless a unit or a duration follows.
func parseRate(s string) (polite.Rate, error) {
	m := rateForm.FindStringSubmatch(s)
	if m == nil {
		return 0, errRate
	}
	n, err := parseNumber(m[1])
	if err != nil {
		return 0, err
	}
	span := time.Second
	if per := m[2]; per != "" {
		if units[strings.ToLower(per)] != 0 {
			per = "1" + per
		}
		if span, err = parseDuration(per); errors.Is(err, errMonth) {
			return 0, err
		} else if err != nil {
			return 0, errRate
		}
	}
	rate := polite.Per(n, span)
	if rate == 0 || math.IsInf(float64(rate), 0) {
		return 0, errRange
	}
	return rate, nil
}
