package politedebug

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/polite/polite"
)

// A bucketRow is a credential, or one of its buckets, that a host counts apart.
type bucketRow struct {
	Host               string      `json:"host"`
	Group              bool        `json:"group,omitzero"`
	Tenant             string      `json:"tenant,omitzero"`
	Credential         string      `json:"credential,omitzero"`
	Bucket             string      `json:"bucket,omitzero"`
	Unit               string      `json:"unit,omitzero"`
	Words              []string    `json:"description"`
	Limit              int64       `json:"limit,omitzero"`
	Remaining          *int64      `json:"remaining,omitzero"`
	Reset              time.Time   `json:"reset,omitzero"`
	InFlight           int         `json:"in_flight"`
	Queued             int         `json:"queued"`
	PausedUntil        time.Time   `json:"paused_until,omitzero"`
	PauseCause         string      `json:"pause_cause,omitzero"`
	LearnedRate        polite.Rate `json:"learned_rate,omitzero"`
	LearnedConcurrency int         `json:"learned_concurrency,omitzero"`
}

// room is the share of a bucket that is left. It is negative during a pause, and 1 if it is unknown.
func room(s *polite.BucketStats) float64 {
	switch {
	case !s.PausedUntil.IsZero():
		return -1
	case s.Remaining < 0 || s.Limit <= 0:
		return 1
	}
	return float64(s.Remaining) / float64(s.Limit)
}

// addBuckets gives r the buckets whose host, name, unit or credential matches, those with least room first.
func (r *report) addBuckets(all []polite.BucketStats, matches func(string) bool, now time.Time) {
	var kept []*polite.BucketStats
	for i := range all {
		if s := &all[i]; slices.ContainsFunc([]string{s.Host, s.Bucket, s.Unit, s.Credential}, matches) {
			kept = append(kept, s)
		}
	}
	slices.SortStableFunc(kept, func(a, b *polite.BucketStats) int {
		return cmp.Or(cmp.Compare(room(a), room(b)), cmp.Compare(b.Queued, a.Queued))
	})
	r.Buckets = []bucketRow{}
	for _, s := range kept[:min(len(kept), r.Limit)] {
		r.Buckets = append(r.Buckets, newBucketRow(s, now))
	}
	r.BucketsOmitted = len(kept) - len(r.Buckets)
}

func newBucketRow(s *polite.BucketStats, now time.Time) bucketRow {
	b := bucketRow{
		Host: s.Host, Group: s.Group, Tenant: s.Tenant, Credential: s.Credential, Bucket: s.Bucket, Unit: s.Unit,
		Limit: max(s.Limit, 0), Reset: s.Reset.UTC(), InFlight: s.InFlight, Queued: s.Queued,
		PausedUntil: s.PausedUntil.UTC(), PauseCause: s.PauseCause, LearnedRate: s.LearnedRate, LearnedConcurrency: s.LearnedConcurrency,
	}
	if s.Remaining >= 0 {
		b.Remaining = new(s.Remaining)
	}
	// A bucket is held and slowed as a host is, so it takes the same words.
	asHost := &polite.HostStats{
		PausedUntil: s.PausedUntil, PauseCause: s.PauseCause, QuotaLeft: s.Remaining, QuotaReset: s.Reset,
		ConfiguredRate: polite.Off, Rate: s.LearnedRate, LearnedRate: s.LearnedRate, LearnedConcurrency: s.LearnedConcurrency,
	}
	b.Words = describe(asHost, now)
	if b.PauseCause == "" && s.Remaining > 0 && s.Reset.After(now) {
		b.Words = append(b.Words, "Resets in "+span(s.Reset.Sub(now)))
	}
	return b
}

// Held reports whether the bucket lets nothing through.
func (b bucketRow) Held() bool { return b.PauseCause != "" || b.Remaining != nil && *b.Remaining == 0 }

// Percent is how much is left. The row must have a Remaining and a Limit.
func (b bucketRow) Percent() float64 {
	return min(math.Floor(float64(*b.Remaining)/float64(b.Limit)*1000)/10, 100)
}
