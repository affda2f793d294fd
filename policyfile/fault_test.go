package policyfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/polite/polite"
	"github.com/polite/polite/policyfile"
)

var badFiles = []struct{ text, want string }{
	{"", "the file is empty"},
	{"# soon\n---\n", "the file is empty"},
	{"[]", "line 1: the file needs the key default or hosts"},
	{"default: {}\n---\nhosts: {}", "line 3: a second YAML document"},
	{"default: {rate: 1,500/min}", `default.rate: "1,500/min" has a comma`},
	{"hosts:", "line 1: hosts: has no value"},
	{`{"default":` + "\n" + `{"rate": null}}`, "line 2: default.rate: has no value"},
	{"hosts:\n- a.com", "line 1: hosts: needs keys with values"},
	{"default:\n\trate: 1", "indent YAML with spaces"},
	{"default:\n  user_agent: caf\xe9", "line 2: the text is neither UTF-8 nor UTF-16"},
	{"default: {group: !env NAME}", `the tag "!env" is not supported`},
	{"```yaml\n{}\n```", "remove the Markdown fence"},
	{"max_hosts:\u00a05\ndefault: {}", "no-break spaces"},
	{`{"max_hosts": 5} /* open`, "not valid YAML or JSON"},
	{"default: {split_by: Authorization.}", "ends in a full stop"},
	{"default: *base", "define the &anchor"},
	{"default: &a {<<: *a}", "let no anchor hold its own alias"},
	{"default: {<<: 3}", "default: needs keys with values"},
	{"default: {concurency: 3}", "default.concurency: unknown key: did you mean concurrency?"},
	{"default: {attempts: 3}", "it belongs under retry"},
	{"rate: 3", "it belongs directly under default or a host"},
	{"example.com: {}", "a host goes directly under hosts"},
	{"default: {throttled: on}", "unknown key"},
	{"default: {burst: 1, burst: 2}", "default.burst: is already on line 1"},
	{"default:\n  max_wait: 1s\n  maxWait: 2s", "line 3: default.max_wait: is already on line 2"},
	{"default: {timeout: 5s}", "the keys here are connect, write"},
	{"default: {preset: spider}", "the presets are anthropic, aws, crawler, discord,"},
	{"default: {preset: gihtub}", "default.preset: unknown preset: did you mean github?"},
	{"default: {preset: [github, openai]}", "needs one name"},
	{"default: {jitter: 5}", `"5" has no unit`},
	{"default: {jitter: 5 parsecs}", "is not a duration"},
	{"default: {jitter: 999999d}", "out of range"},
	{"default: {jitter: 0s}", "could mean inherit or off"},
	{"default: {rate: 0/s}", "could mean inherit or off"},
	{"max_hosts: 0", "could mean inherit or off"},
	{"default: {concurrency: -1}", "write off"},
	{"default: {burst: 0}", "is not positive"},
	{"default: {burst: off}", "cannot be off"},
	{"default: {burst: 2.5}", "not a whole number"},
	{"default: {burst: 010}", "octal"},
	{"default: {burst: [1]}", "needs one value"},
	{"default:\n  rate: 1,500/min", `line 2: default.rate: "1,500/min" has a comma`},
	{"default: {rate: 1.500/min}", "thousands or decimals"},
	{"default: {rate: 5/M}", "minutes or months"},
	{"default: {rate: 5/10}", "is not a rate"},
	{"default: {max_body: 32M}", `default.max_body: "32M" is not a size`},
	{"default: {max_body: 1.500 MB}", "could mark thousands or decimals"},
	{"default: {max_body: 99999999TiB}", "is out of range"},
	{"default: {rate: .inf}", "is not a rate"},
	{"default: {breaker: {ratio: 50}}", `default.breaker.ratio: "50" is not a share`},
	{"default: {breaker: {ratio: 101%}}", "write as in 0.5 or 50%"},
	{"default: {breaker: {ratio: half}}", "write as in 0.5 or 50%"},
	{"default: {breaker: {ratio: 0%}}", "could mean inherit or off"},
	{"default:\n  breaker:\n    ratio: 0,5", "has a comma"},
	{"default: {breaker: {window: off}}", "cannot be off"},
	{"default: {quota: 1}", "write on or off"},
	{"default: {group: ''}", "needs a text"},
	{"default: {user_agent: off}", "needs a text"},
	{`default: {user_agent: "a\nb"}`, "control character"},
	{"default: {split_by: true}", "needs header names"},
	{"default: {split_by: 'A, B'}", "no header name"},
	{"hosts:\n  a.com: {}\n  https://A.com/: {}", `line 3: hosts."a.com": is already on line 2`},
	{"hosts:\n  *.example.org:\n    burst: 1", `line 2: hosts: YAML reads a leading * as an alias and a [ as a list: quote it, as in "*.example.org"`},
	{"hosts: {*.example.org/a: {}}", "quote it"},
	{"hosts:\n  [::1]:8080: {}", "quote it"},
	{"hosts: {'*': {}}", "go in default"},
	{"hosts: {'ftp://a.com': {}}", "has a scheme"},
	{"default:\n  robots: on", "line 2: default.robots: is on without a user_agent"},
	{"hosts:\n  a.com:\n    preset: crawler", `line 3: hosts."a.com".preset: robots is on without a user_agent`},
	{"hosts:\n  a.com/x: {preset: crawler, user_agnt: bot}", "did you mean user_agent?"},
	{"hosts:\n  a.com: {rate: 1}\n  a.com/x:\n    rate: 2", `line 4: hosts."a.com/x".rate: differs from that of rule "a.com"`},
}

func TestEachFaultIsReportedOnceWithItsCure(t *testing.T) {
	for _, c := range badFiles {
		if _, err := policyfile.Parse([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%q\n got %v\nwant one error with %q", c.text, err, c.want)
		}
	}
}

func TestLoadReportsAllFaultsWithFileLineAndKey(t *testing.T) {
	path := filepath.Join(t.TempDir(), "policy.yaml")
	if _, err := policyfile.Load(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	text := "hosts:\n  a.com: {robots: on}\n  *.b.com:\n    retry: {base_delay: 5}\n    brust: 2\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	_, err := policyfile.Load(path)
	got := strings.Split(fmt.Sprint(err), "\n")
	want := []string{`2: hosts."a.com".robots: `, "3: hosts: ", `4: hosts."*.b.com".retry.base_delay: `, `5: hosts."*.b.com".brust: `}
	if len(got) != len(want) {
		t.Fatalf("got %v, want %d errors", err, len(want))
	}
	for i := range want {
		if !strings.HasPrefix(got[i], "policyfile: "+path+":"+want[i]) {
			t.Errorf("got %q, want it at %q", got[i], want[i])
		}
	}
}

func TestErrorsRepeatNoCredentials(t *testing.T) {
	for _, text := range []string{
		"hosts:\n  https://me:hunter2@a.com/: {rate: x}",
		"hosts:\n  https://me:hunter2/x@a.com/: {}",
		"hosts:\n  a.com/?token=hunter2: {}",
		"hosts:\n  *.hunter2@a.com: {}",
		"https://me:hunter2@a.com: {}",
		"default:\n  rate: https://me:hunter2@a.com",
		"default:\n  split_by: 'Authorization: Bearer hunter2'",
	} {
		if _, err := policyfile.Parse([]byte(text)); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

func TestRunawayFilesAreRefused(t *testing.T) {
	laughs, junk := "a0: &a0 {burst: 1}\n", ""
	for i := range 20 {
		laughs += fmt.Sprintf("a%d: &a%[1]d {<<: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
		junk += strings.Repeat("junk: 1\n", 10)
	}
	for _, c := range []struct{ text, want string }{
		{"{}" + strings.Repeat(" ", 8<<20-1), "over 8 MiB"},
		{strings.Repeat("[", 1<<20), "too deep"},
		{strings.Repeat("[", 100) + strings.Repeat("]", 100), "64 levels deep"},
		{laughs, "too many values"},
		{"default: {jitter: " + strings.Repeat("1s", 33) + "}", "over 64 bytes"},
		{junk, "stopped after 100 errors"},
	} {
		if _, err := policyfile.Parse([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.40q gave %.200v, want %q", c.text, err, c.want)
		}
	}
	if _, err := policyfile.Parse([]byte("{}" + strings.Repeat(" ", 8<<20-2))); err != nil {
		t.Errorf("a file of just 8 MiB gave %v", err)
	}
}

func TestManyRulesMayShareAnAnchor(t *testing.T) {
	if cfg := polite.Must(policyfile.Parse(manyRules())); len(cfg.Hosts) != 10_000 || cfg.Hosts["h9999.example.com"].Rate != 2 {
		t.Errorf("got %d rules, the last %+v", len(cfg.Hosts), cfg.Hosts["h9999.example.com"])
	}
}

func manyRules() []byte {
	text := []byte("default: &all {rate: 2/s, retry: {attempts: 3, base_delay: 1s}}\nhosts:\n")
	for i := range 10_000 {
		text = fmt.Appendf(text, "  h%d.example.com: {<<: *all, burst: 2}\n", i)
	}
	return text
}

func BenchmarkParse10000Rules(b *testing.B) {
	text := manyRules()
	for b.Loop() {
		polite.Must(policyfile.Parse(text))
	}
}
