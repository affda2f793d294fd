package httpdate

import (
	"net/http"
	"strings"
	"testing"
	"time"
)

var now = time.Date(2026, time.March, 10, 12, 0, 0, 0, time.UTC)

// absent stands for "not readable" where a table wants a wait.
const absent time.Duration = -1

func orAbsent(d time.Duration, ok bool) time.Duration {
	if !ok {
		return absent
	}
	return d
}

var dates = map[string][]string{
	"2026-03-09T12:01:30Z": {
		"Mon, 09 Mar 2026 12:01:30 GMT", "Monday, 09-Mar-26 12:01:30 GMT", "Mon Mar  9 12:01:30 2026",
		"Mon, 9 Mar 2026 12:01:30 UTC", "mon,09 mar 2026 12:01:30 gmt", "Fri, 09 Mar 2026 12:01:30 GMT",
		"Mon, 09-Mar-2026 12:01:30 GMT", "9 Mar 26 12:01:30 +0000", "Mon, 09 Mar 2026 17:31:30 +0530",
		"Mon, 09 Mar 2026 04:01:30 PST", "Mon, 09 Mar 2026 08:01:30 EDT", "Mon, 09 Mar 2026 07:01:30 EST",
		"Mon, 09 Mar 2026 06:01:30 CST", "Mon, 09 Mar 2026 05:01:30 PDT",
		"2026-03-09T12:01:30Z", "2026-03-09t12:01:30z", "2026-03-09 13:01:30+01:00",
		"2026-03-09T13:01:30+0100", "2026-03-09T13:01:30+01", "20260309T120130Z",
	},
	"2026-03-10T12:01:00Z":        {"2026-03-10T12:01Z", "Tue, 10 Mar 2026 12:01 GMT"},
	"2026-03-10T12:01:00.123456Z": {"2026-03-10T12:01:00.123456Z"},
	"2017-01-01T00:00:00Z":        {"Sat, 31 Dec 2016 23:59:60 GMT"},
	"2076-03-10T12:00:00Z":        {"Tuesday, 10-Mar-76 12:00:00 GMT"}, // 50 years ahead
	"1976-03-10T12:00:01Z":        {"Wednesday, 10-Mar-76 12:00:01 GMT"},
	"": {
		"", "Tue", "yesterday", "Mon, 30 Feb 2026 12:00:00 GMT", "Tue, 10 Mar 2026 24:00:00 GMT",
		"Tue, 10 Mar 2026 12:00:61 GMT", "Tue, 10 Mar 2026 12:60 GMT", "Tue, 10 Mar 2026 12:00:00 XYZ",
		"Tue, 10 Mar 2026 12:00:00", "Day, 10 Mar 2026 12:00:00 GMT", "2026-03-10", "2026-03-10T12:00:00",
	},
}

func TestParseReadsEveryForm(t *testing.T) {
	for want, forms := range dates {
		for _, s := range forms {
			var got string
			if date, ok := Parse(s, now); ok {
				got = date.UTC().Format(time.RFC3339Nano)
			}
			if got != want {
				t.Errorf("Parse(%q) = %q, want %q", s, got, want)
			}
		}
	}
}

func TestTwoDigitYearFollowsTheClock(t *testing.T) {
	got, _ := Parse("Thursday, 01-Jan-05 00:00:00 GMT", now.AddDate(70, 0, 0))
	if got.Year() != 2105 {
		t.Errorf("in 2096, year 05 is %d, want 2105", got.Year())
	}
}

var waits = map[time.Duration][]string{
	0: {"0", "0s", "900000000", "900000000000", "Tue, 10 Mar 2026 11:59:59 GMT"},
	90 * time.Second: {
		"90", " 090\t", "90.0", "90s", "1m30s", "1.5m", "1773144090", "1773144090000",
		"1773144090000000", "1773144090000000000",
		"Tue, 10 Mar 2026 12:01:30 GMT", "2026-03-10T12:01:30Z",
	},
	493 * time.Millisecond:  {"0.493", ".493", "493ms", "1773144000.493", "1773144000493"},
	899999999 * time.Second: {"899999999"},
	MaxWait: {
		"9223372037", "10000000000", "10000000000000", strings.Repeat("9", 400),
		"1000000h", "99999999999h", "Fri, 31 Dec 9999 23:59:59 GMT",
	},
	absent: {
		"", ".", "-5", "+5", "-5s", "1e3", "0x10", "1_0", "NaN", "Inf", "1.2.3",
		"120junk", "5 s", "1m30", "٣", "30,120",
	},
}

func TestWaitReadsOneValue(t *testing.T) {
	for want, forms := range waits {
		for _, s := range forms {
			if got := orAbsent(Wait(s, now)); got != want {
				t.Errorf("Wait(%q) = %v, want %v", s, got, want)
			}
		}
	}
}

var lines = map[string]time.Duration{
	"30,120":                            2 * time.Minute,
	"120, 30":                           2 * time.Minute,
	",30,, ":                            30 * time.Second,
	"Tue, 10 Mar 2026 12:01:00 GMT":     time.Minute,
	"5, Tue, 10 Mar 2026 12:01:00 GMT":  time.Minute,
	"Tue, 10 Mar 2026 12:01:00 GMT, 90": 90 * time.Second,
	"Tue Mar 10 12:01:00 2026, Tuesday, 10-Mar-26 12:02:00 GMT": 2 * time.Minute,
	"March 10, 2026": absent,
	"Tue, 10":        absent,
	"30, Tue":        absent,
	",":              absent,
}

func TestRetryAfterTakesTheLongestMember(t *testing.T) {
	for line, want := range lines {
		if got := orAbsent(RetryAfter(line, now)); got != want {
			t.Errorf("RetryAfter(%q) = %v, want %v", line, got, want)
		}
	}
}

func TestMillisReadsOnlyNumbers(t *testing.T) {
	for line, want := range map[string]time.Duration{
		"0.5":                  500 * time.Microsecond,
		"250, 1500":            1500 * time.Millisecond,
		"1773144090":           1773144090 * time.Millisecond,
		"99999999999999999999": MaxWait,
		"-1":                   absent,
		"2s":                   absent,
	} {
		if got := orAbsent(Millis(line)); got != want {
			t.Errorf("Millis(%q) = %v, want %v", line, got, want)
		}
	}
}

// FuzzParse holds Parse to net/http on the form that servers should send.
func FuzzParse(f *testing.F) {
	for _, forms := range dates {
		for _, s := range forms {
			f.Add(s)
		}
	}
	f.Fuzz(func(t *testing.T, s string) {
		got, ok := Parse(s, now)
		want, err := time.Parse(http.TimeFormat, s)
		if err == nil && len(s) <= maxDateLen && (!ok || !got.Equal(want)) {
			t.Errorf("Parse(%q) = %v, %t, want %v", s, got, ok, want)
		}
	})
}

func FuzzRetryAfter(f *testing.F) {
	for line := range lines {
		f.Add(line)
	}
	for _, forms := range waits {
		for _, s := range forms {
			f.Add(s)
		}
	}
	f.Fuzz(func(t *testing.T, line string) {
		wait, ok := RetryAfter(line, now)
		if wait < 0 || wait > MaxWait || !ok && wait != 0 {
			t.Fatalf("RetryAfter(%q) = %v, %t", line, wait, ok)
		}
		if twice, _ := RetryAfter(line+", "+line, now); ok && twice != wait {
			t.Errorf("%q is %v, but %v when repeated", line, wait, twice)
		}
	})
}

// BenchmarkHugeValue shows linear time: the MB/s of the two sizes agree.
func BenchmarkHugeValue(b *testing.B) {
	for _, unit := range []string{"9", "1,", ",", "1s", " ", "Tue, 10 Mar 2026 12:01:00 GMT,"} {
		for name, size := range map[string]int{"10kB": 1e4, "1MB": 1e6} {
			line := strings.Repeat(unit, size/len(unit))
			b.Run(unit+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(line)))
				for b.Loop() {
					RetryAfter(line, now)
				}
			})
		}
	}
}
