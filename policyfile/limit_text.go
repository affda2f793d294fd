package policyfile

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/polite/polite"
)

// This file reads a limit in its short form, such as "30k tokens per minute per host".

// maxAmount is the most that the root package takes for a Max or a Burst.
const maxAmount = 1e15

// These errors follow the quoted limit in a message.
var (
	errLimit    = errors.New("is not a limit: write as in 500/min, 30000 tokens/min, 10/s per domain or 20 in flight")
	errNoWindow = errors.New("has no window: write as in 500/min, or 20 in flight")
	errSeveral  = errors.New("seems to be several limits: put them in a list, as in [500/min, 30000 tokens/min]")
	errAmount   = errors.New("is not a number: write one as in 500, 30_000 or 30k")
	errPart     = errors.New("does not count in whole numbers: round it, or lengthen the window, as in 1/2s for 0.5/s")
	errSpaced   = errors.New("has a space in its number: write as in 30000, 30_000 or 30k")
	errUnit     = errors.New("has a unit that is not one word: write as in tokens or input_tokens, or leave it out to count requests")
	errCalendar = errors.New("has a month or a year, whose length varies: write a number of days, as in 31d")
	errWindow   = errors.New("is not a window: write as in 1s, 10s, 1min, 1h or 1d")
	errScope    = errors.New("is not a scope: write tenant, host, domain, ip or client")
)

var (
	amountForm = regexp.MustCompile(`^(?i)(off\b|[+-]?[\d.][\d.,_]*(?:e[+-]?\d+)?)(?: ?(k|m|thousand|million|billion)\b)? ?`)
	// A clause is a window or a scope. This matches what comes before each.
	clauseStart = regexp.MustCompile(`(?i) ?/ ?|(?:^| )(?:per|an?|every|each|for each) `)
	inFlight    = regexp.MustCompile(`(?i)\b(?:in[ _-]?flight|concurrent|at once|at a time)\b`)
	secondLimit = regexp.MustCompile(`(?i)(?:[,;]| and) ?\d`)
	unitForm    = regexp.MustCompile(`^\pL[\pL\d_-]*$`)
	camelCase   = regexp.MustCompile(`\p{Ll}\p{Lu}`)
	calendar    = regexp.MustCompile(`^(?i)[\d. ]*(?:mo|mon|months?|y|yr|years?)$`)
	attempts    = regexp.MustCompile(`^(?i)(?:r|reqs?|requests?|calls?|attempts?)$`)
)

var (
	exponents = map[string]string{"k": "e3", "thousand": "e3", "m": "e6", "million": "e6", "billion": "e9"}
	// abbreviations are those that vendors' plans use.
	abbreviations = map[string]string{
		"rps": "/s", "qps": "/s", "rpm": "/min", "qpm": "/min", "rph": "/h", "rpd": "/day", "tpm": "tokens/min", "tpd": "tokens/day",
	}
)

// A shortLimit is a limit as one phrase gives it, with what the phrase has said outright.
type shortLimit struct {
	polite.Limit
	inFlight, hasUnit, hasScope bool
}

// parseLimit reads an amount, perhaps a unit, and then a window and a scope in either order, both of which may be missing.
func parseLimit(s string) (l shortLimit, err error) {
	amount := amountForm.FindString(s)
	rest := s[len(amount):]
	switch {
	case amount == "":
		return l, errLimit
	case strings.IndexAny(rest, "0123456789") == 0:
		return l, errSpaced
	case secondLimit.MatchString(rest) && len(clauseStart.FindAllString(rest, 2)) > 1:
		return l, errSeveral
	}
	if l.Max, err = parseAmount(amount); err != nil {
		return l, err
	}
	if first, more, _ := strings.Cut(rest, " "); abbreviations[strings.ToLower(first)] != "" {
		rest = abbreviations[strings.ToLower(first)] + " " + more
	}
	l.inFlight = inFlight.MatchString(rest)
	parts := clauseStart.Split(strings.Join(strings.Fields(inFlight.ReplaceAllString(rest, "")), " "), -1)
	if l.hasUnit = parts[0] != ""; l.hasUnit {
		if l.Unit, err = parseUnit(parts[0]); err != nil {
			return l, err
		}
	}
	for _, clause := range parts[1:] {
		if err := l.addClause(clause); err != nil {
			return l, err
		}
	}
	if units[l.Unit] != 0 && l.Window == 0 { // as in "500 min", where the slash is missing
		return l, errNoWindow
	}
	return l, nil
}

func (l *shortLimit) addClause(s string) error {
	if scope, err := parseScope(s); err == nil {
		if l.hasScope {
			return errors.New("has two scopes: keep one, or write two limits")
		}
		l.Scope, l.hasScope = scope, true
		return nil
	}
	window, err := parseWindow(s)
	switch {
	case errors.Is(err, errWindow):
		return fmt.Errorf("has %q, which is neither a window (s, min, h, day, 10s) nor a scope (tenant, host, domain, ip, client): write one of those", redact(s))
	case err != nil:
		return err
	case l.Window != 0 || l.inFlight:
		return errors.New("has two windows, or a window and a cap on what is in flight: keep one, or write two limits")
	}
	l.Window = window
	return nil
}

// parseAmount reads a whole number that may end in k or M, or off.
func parseAmount(s string) (int64, error) {
	m := amountForm.FindStringSubmatch(s)
	switch {
	case m == nil || m[0] != s:
		return 0, errAmount
	case isOff(m[1]):
		return polite.Off, nil
	}
	n, err := parseNumber(m[1])
	if exponent := exponents[strings.ToLower(m[2])]; err == nil && exponent != "" {
		n, err = parseNumber(strconv.FormatFloat(n, 'f', -1, 64) + exponent) // multiplying would round twice
	}
	switch {
	case errors.Is(err, errNotPositive):
		return 0, errors.New("is not positive: give how much may be used or, to remove an inherited limit, write off for its max")
	case err != nil:
		return 0, err
	case n != math.Trunc(n):
		return 0, errPart
	case n > maxAmount:
		return 0, errors.New("is over 10^15: count in a larger unit")
	}
	return int64(n), nil
}

// parseUnit returns a key of Cost, or none for attempts. Only camelCase keeps its capitals, since those are surely meant.
func parseUnit(s string) (string, error) {
	switch {
	case attempts.MatchString(s):
		return "", nil
	case len(s) == 1:
		return "", errors.New("has a single letter for a unit: spell it out, or write k or M for thousands or millions")
	case !unitForm.MatchString(s) || isOff(s) || isOn(s):
		return "", errUnit
	case camelCase.MatchString(s):
		return s, nil
	}
	return strings.ToLower(s), nil
}

// parseWindow reads a duration, or a unit of time alone.
func parseWindow(s string) (time.Duration, error) {
	if units[strings.ToLower(s)] != 0 {
		s = "1" + s
	}
	d, err := parseDuration(s)
	switch {
	case calendar.MatchString(s):
		return 0, errCalendar
	case errors.Is(err, errDuration), errors.Is(err, errNotPositive):
		return 0, errWindow
	}
	return d, err
}

var scopes = []polite.LimitScope{polite.PerTenant, polite.PerHost, polite.PerDomain, polite.PerIP, polite.PerClient}

// parseScope reads host, per host or PerHost.
func parseScope(s string) (polite.LimitScope, error) {
	name := strings.TrimPrefix(fold(s), "per")
	if i := slices.IndexFunc(scopes, func(scope polite.LimitScope) bool { return scope.String() == name }); i >= 0 {
		return scopes[i], nil
	}
	return 0, errScope
}
