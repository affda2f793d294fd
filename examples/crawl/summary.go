package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/polite/polite"
)

const summaryRows = 10

// summary returns a table of the hosts, the most troubled first.
func summary(stats polite.Stats) string {
	hosts := stats.Hosts
	if len(hosts) == 0 {
		return ""
	}
	slices.SortStableFunc(hosts, func(a, b polite.HostStats) int {
		return cmp.Or(cmp.Compare(trouble(b), trouble(a)), cmp.Compare(b.Failed, a.Failed), cmp.Compare(b.Retries, a.Retries))
	})
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	_, _ = fmt.Fprintln(w, "host\trequests\tretries\tthrottled\tsucceeded\tfailed\trefused\tstate")
	for _, h := range hosts[:min(len(hosts), summaryRows)] {
		_, _ = fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%d\t%d\t%d\t%s\n",
			h.Host, h.Attempts, h.Retries, h.Throttled, h.Succeeded, h.Failed-h.Refused, h.Refused, condition(h))
	}
	if more := len(hosts) - summaryRows; more > 0 {
		_, _ = fmt.Fprintf(w, "and %d more\n", more)
	}
	_ = w.Flush()
	return b.String()
}

// trouble ranks a host. Refusals do not count, as obeying robots.txt is no trouble.
func trouble(h polite.HostStats) int {
	switch {
	case h.PauseCause != "" || h.Breaker != "closed":
		return 3
	case h.Failed > h.Refused:
		return 2
	case h.Retries > 0 || h.LearnedRate > 0 || h.LearnedConcurrency > 0:
		return 1
	}
	return 0
}

func condition(h polite.HostStats) string {
	switch {
	case h.PauseCause != "":
		return fmt.Sprintf("paused for %v (%s)", time.Until(h.PausedUntil).Round(time.Second), h.PauseCause)
	case h.Breaker != "closed":
		return "breaker " + h.Breaker
	}
	var limits []string
	if h.Rate != h.ConfiguredRate {
		limits = append(limits, fmt.Sprintf("slowed to %.3g/s", float64(h.Rate)))
	}
	if h.LearnedConcurrency > 0 {
		limits = append(limits, fmt.Sprintf("held to %d in flight", h.LearnedConcurrency))
	}
	return cmp.Or(strings.Join(limits, ", "), "-")
}
