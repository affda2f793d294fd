// Package httpdate reads the times and waits that servers put in headers.
//
// It accepts more than RFC 9110 lets a server send, because a wait that goes
// unread is a wait that goes unheeded. Every function takes time linear in
// its input.
package httpdate

import (
	"strings"
	"time"
)

// maxDateLen is well above the length of any date, and spares the work of
// taking a huge value apart.
const maxDateLen = 64

// Parse reads an instant: any of the three HTTP-date forms, a mail-style date,
// or ISO 8601 with a zone. Case is ignored, and the weekday is not checked
// against the date. A two-digit year is the latest that is at most 50 years
// after now.
//
// [net/http.ParseTime] will not do: it reads year 70 as 1970, and refuses
// "UTC", offsets, one-digit days and leap seconds.
func Parse(s string, now time.Time) (t time.Time, ok bool) {
	if len(s) > maxDateLen {
		return time.Time{}, false
	}
	// Nearly every Date has this form, which can be read without allocating.
	if strings.HasSuffix(s, " GMT") {
		if t, err := time.Parse("Mon, 02 Jan 2006 15:04:05 GMT", s); err == nil {
			return t, true
		}
	}
	s = strings.ToUpper(strings.TrimSpace(s))
	if i := strings.IndexAny(s, ", "); i >= 0 && isWeekday(s[:i]) {
		s = s[i+1:]
	}
	switch f := strings.Fields(s); len(f) {
	case 3: // RFC 850: 10-Mar-26 12:01:30 GMT
		if d := strings.Split(f[0], "-"); len(d) == 3 {
			return assemble(d[0], d[1], d[2], f[1], f[2], now)
		}
	case 4: // asctime: Mar 9 12:01:30 2026
		return assemble(f[1], f[0], f[3], f[2], "GMT", now)
	case 5: // IMF-fixdate and mail: 10 Mar 2026 12:01:30 GMT
		return assemble(f[0], f[1], f[2], f[3], f[4], now)
	}
	return parseISO(s)
}

// assemble makes an instant of the parts that all HTTP-date forms have.
func assemble(day, month, year, clock, zone string, now time.Time) (time.Time, bool) {
	if strings.Count(clock, ":") == 1 {
		clock += ":00" // mail dates may leave out the seconds
	}
	var leap time.Duration
	if minute, ok := strings.CutSuffix(clock, ":60"); ok {
		clock, leap = minute+":59", time.Second
	}
	short := len(year) == 2
	if short {
		year = "20" + year
	}
	t, err := time.Parse("2 Jan 2006 15:04:05 -0700", day+" "+month+" "+year+" "+clock+" "+offset(zone))
	if err != nil {
		return time.Time{}, false
	}
	if short {
		t = latestCentury(t, now.AddDate(50, 0, 0))
	}
	return t.Add(leap), true
}

// latestCentury moves t by whole centuries to the last one not after limit.
func latestCentury(t, limit time.Time) time.Time {
	years := (limit.Year()/100 - t.Year()/100) * 100
	if t.AddDate(years, 0, 0).After(limit) {
		years -= 100
	}
	return t.AddDate(years, 0, 0)
}

// offset turns the zone names of RFC 5322 into numbers. Left to [time.Parse],
// a name would mean whatever the local zone makes of it, and usually UTC.
func offset(zone string) string {
	switch zone {
	case "GMT", "UTC", "UT", "Z":
		return "+0000"
	case "EDT":
		return "-0400"
	case "EST", "CDT":
		return "-0500"
	case "CST", "MDT":
		return "-0600"
	case "MST", "PDT":
		return "-0700"
	case "PST":
		return "-0800"
	}
	return zone
}

func parseISO(s string) (time.Time, bool) {
	s = strings.Replace(s, " ", "T", 1)
	for _, clock := range [...]string{"2006-01-02T15:04:05", "2006-01-02T15:04", "20060102T150405"} {
		for _, zone := range [...]string{"Z07:00", "Z0700", "Z07"} {
			if t, err := time.Parse(clock+zone, s); err == nil {
				return t, true
			}
		}
	}
	return time.Time{}, false
}

func isWeekday(s string) bool {
	for d := time.Sunday; d <= time.Saturday; d++ {
		if name := d.String(); strings.EqualFold(s, name) || strings.EqualFold(s, name[:3]) {
			return true
		}
	}
	return false
}
