package policyfile_test

import (
	"encoding/binary"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/polite/polite"
	"github.com/polite/polite/policyfile"
)

var fullFiles = []string{"testdata/full.yaml", "testdata/full.json"}

func fullConfig() polite.Config {
	crawler := polite.Crawler("")
	crawler.Concurrency, crawler.Retry.Attempts, crawler.SplitBy = 1, 2, []string{}
	return polite.Config{
		MaxHosts: 5000,
		Default: polite.Policy{
			Rate: 2, Burst: 4, Jitter: 250 * time.Millisecond, Concurrency: 3, MaxQueue: 1000,
			MaxWait: 90 * time.Second, MaxPause: 24 * time.Hour,
			Retry:   polite.Retry{Attempts: 3, BaseDelay: 500 * time.Millisecond, MaxDelay: 20 * time.Second, Budget: 0.5},
			Breaker: polite.Breaker{Failures: 7, Cooldown: 2 * time.Second, MaxCooldown: 3 * time.Minute, Wait: 45 * time.Second},
			Timeout: polite.Timeouts{
				Connect: 5 * time.Second, Write: 6 * time.Second, Header: 7 * time.Second,
				Read: polite.Off, Attempt: 9 * time.Minute, Total: time.Hour,
			},
			UserAgent: "mybot/1.0 (+https://example.com/bot)",
			Adaptive:  polite.Off, Quota: polite.On, Robots: polite.Off,
			Blocked: polite.Blocked{After: 12, Pause: 2 * time.Hour},
			SplitBy: []string{"Authorization", "X-Tenant"},
		},
		Hosts: map[string]polite.Policy{
			"api.example.com":         {Rate: 2, Burst: 100, SplitBy: []string{"Authorization"}},
			"api.example.com/search/": {Rate: 0.5, Burst: 100, SplitBy: []string{"Authorization"}, Group: "search"},
			"*.example.org":           crawler,
			"[::1]:8080":              {Rate: polite.Off},
		},
	}
}

func wantConfig(t *testing.T, text string, want polite.Config) {
	t.Helper()
	if got, err := policyfile.Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%q\n got %+v, %v\nwant %+v", text, got, err, want)
	}
}

func TestStoredFilesKeepTheirValues(t *testing.T) {
	for _, path := range fullFiles {
		if got, err := policyfile.Load(path); err != nil || !reflect.DeepEqual(got, fullConfig()) {
			t.Errorf("%s\n got %+v, %v\nwant %+v", path, got, err, fullConfig())
		}
	}
}

func inUTF16(order binary.AppendByteOrder, s string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(s)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestHowAFileIsSavedChangesNothing(t *testing.T) {
	for _, path := range fullFiles {
		clean := string(polite.Must(os.ReadFile(path)))
		crlf := strings.ReplaceAll(clean, "\n", "\r\n")
		for _, text := range []string{
			"\ufeff" + clean, crlf, strings.ReplaceAll(clean, "\n", "\r"), strings.TrimSpace(clean), "---\n" + clean + "---\n",
			inUTF16(binary.LittleEndian, "\ufeff"+crlf), inUTF16(binary.BigEndian, "\ufeff"+clean),
			inUTF16(binary.LittleEndian, clean), inUTF16(binary.BigEndian, clean),
		} {
			wantConfig(t, text, fullConfig())
		}
	}
}

func TestJSONAsEditorsWriteIt(t *testing.T) {
	want := polite.Config{Default: polite.Policy{UserAgent: "a//b,} 😀", Rate: 100}}
	const body = `"user_agent": "a\/\/b,} \ud83d\ude00",` + "\n\t\t" + `"rate":` + "\t1e2"
	wantConfig(t, "\t{\n\t\"default\": {\n\t\t"+body+"\n\t}\n}", want)
	wantConfig(t, "// \"one\n{ /* two\n*/ \"default\": {"+body+", // three\n},}", want)
}

func TestSpellingsOfAPolicy(t *testing.T) {
	for _, c := range []struct {
		want  polite.Policy
		texts []string
	}{
		{polite.Policy{Rate: 2}, []string{
			"rate: 2", `rate: "2"`, "RATE: 2.0", "rate: 2/s", "rate: 120/min", "rate: 120/m", "rate: 7200 / hour", "rate: 7_200/H",
			"rate: 20/10s", "rate: 2 per second", "rate: 20 requests per 10 seconds", "rate: 172800/day", "rate: 2 req/s",
		}},
		{polite.Policy{Rate: polite.Off}, []string{"rate: off", "rate: OFF", "rate: false", `rate: "Off"`, "rate: no"}},
		{polite.Policy{MaxQueue: 1000}, []string{"max_queue: 1000", "max-queue: '1000'", "maxQueue: 1e3", "MAX_QUEUE: 1000.0", "Max Queue: 1_000"}},
		{polite.Policy{Jitter: 500 * time.Millisecond}, []string{"jitter: 500ms", "jitter: 500 ms", "jitter: 500\u00a0MS", "jitter: .5s"}},
		{polite.Policy{MaxBody: 32 << 20}, []string{"max_body: 32MiB", "max_body: 32 mib", "max_body: 33554432", "max_body: 32_768 KiB"}},
		{polite.Policy{MaxBody: 4_100_000_000}, []string{"max_body: 4.1GB", "max_body: 4100 MB", "max_body: 4100000000 bytes"}},
		{polite.Policy{MaxPause: 36 * time.Hour}, []string{"max_pause: 1.5d", "max_pause: 1d 12h", "max_pause: 36 hours"}},
		{polite.Policy{Breaker: polite.Breaker{Ratio: 0.5, Window: time.Minute}}, []string{
			"breaker: {ratio: 0.5, window: 1m}", "breaker: {ratio: 50%, window: 60s}", "breaker: {Ratio: '50\u00a0%', window: 1 min}",
		}},
		{polite.Policy{Breaker: polite.Breaker{Ratio: 0.333}}, []string{"breaker: {ratio: .333}", "breaker: {ratio: 33.3 %}"}},
		{polite.Policy{Breaker: polite.Breaker{Ratio: 1}}, []string{"breaker: {ratio: 1}", "breaker: {ratio: 100%}"}},
		{polite.Policy{Breaker: polite.Breaker{Ratio: polite.Off}}, []string{"breaker: {ratio: off}"}},
		{polite.Policy{AutoConcurrency: polite.On}, []string{"auto_concurrency: on", "autoConcurrency: true"}},
		{polite.Policy{Quota: polite.On}, []string{"quota: on", "quota: true", "quota: Yes"}},
		{polite.Policy{SplitBy: []string{"X-Key"}}, []string{"split_by: X-Key", "splitBy: [X-Key]"}},
		{polite.Policy{SplitBy: []string{}}, []string{"split_by: []", "split_by: off", "split_by: false", "split_by: none"}},
		{polite.Policy{Burst: 1, MaxQueue: 2}, []string{
			"<<: {burst: 9, maxQueue: 2}, Burst: 1", "burst: 1, <<: [{max_queue: 2}, {max-queue: 9}]", "<<: {<<: {burst: 1}, max_queue: 2}",
		}},
		{polite.Crawler("bot"), []string{"preset: crawler, user_agent: bot", "user_agent: bot, Preset: Crawler"}},
	} {
		for _, text := range c.texts {
			wantConfig(t, "default: {"+text+"}", polite.Config{Default: c.want})
		}
	}
	wantConfig(t, "{}", polite.Config{})
}

func TestSpellingsOfAHost(t *testing.T) {
	for key, want := range map[string]string{
		"https://API.example.com/":      "api.example.com",
		"HTTP://example.com:8080/Find/": "example.com:8080/Find/",
		"https://*.Example.org":         "*.example.org",
		"example.com/@scope/a%2a%20":    "example.com/@scope/a%2A%20",
		"example.com/a%09":              "example.com/a%09",
	} {
		wantConfig(t, "hosts:\n  "+key+": {max_wait: 2s}", polite.Config{Hosts: map[string]polite.Policy{want: {MaxWait: 2 * time.Second}}})
	}
}

func FuzzParse(f *testing.F) {
	for _, path := range fullFiles {
		f.Add(polite.Must(os.ReadFile(path)))
	}
	for _, c := range badFiles {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		cfg, err := policyfile.Parse(data)
		if err != nil {
			if !reflect.DeepEqual(cfg, polite.Config{}) || !strings.HasPrefix(err.Error(), "policyfile: ") {
				t.Fatalf("got %+v with %v", cfg, err)
			}
		} else if _, err := polite.NewTransport(nil, cfg); err != nil {
			t.Fatalf("Parse took what NewTransport refuses: %v", err)
		}
	})
}
