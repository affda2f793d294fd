package robots

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Parse returns what a file asks of the crawler that sends the given User-Agent header.
// It skips what it cannot read, and all that lies beyond MaxSize. The result does not refer to data.
func Parse(data []byte, userAgent string) *Rules {
	p := parser{token: productToken(userAgent)}
	for line := range strings.FieldsFuncSeq(text(data), func(r rune) bool { return r == '\r' || r == '\n' }) {
		p.read(splitLine(line))
	}
	rules := p.everyone
	if p.named {
		rules = p.own
	}
	slices.SortFunc(rules.rules, func(a, b rule) int { return cmp.Compare(b.precedence(), a.precedence()) })
	return &rules
}

// A parser collects the groups for its token and those for "*", as either may come first.
type parser struct {
	token         string
	own, everyone Rules
	named         bool // some group names the token

	// Only a rule ends a run of user-agent lines, but a delay is for those right above it:
	// files often list one agent after another, each with a delay and no rules.
	group, paced audience
}

// An audience is whom a run of user-agent lines addresses.
type audience struct {
	own, everyone bool
	closed        bool // the next user-agent line begins a new run
}

func (a *audience) add(own, everyone bool) {
	if a.closed {
		*a = audience{}
	}
	a.own = a.own || own
	a.everyone = a.everyone || everyone
}

func (p *parser) read(field, value string) {
	switch field {
	case "user-agent", "useragent", "user agent", "user_agent":
		p.addAgent(value)
	case "allow":
		p.addRule(value, true)
	case "disallow", "dissallow", "dissalow", "disalow", "diasllow", "disallaw":
		p.addRule(value, false)
	case "crawl-delay", "crawldelay", "crawl delay", "crawl_delay":
		p.addDelay(crawlDelay(value))
	case "request-rate", "requestrate", "request rate", "request_rate":
		p.addDelay(requestRate(value))
	}
}

func (p *parser) addAgent(value string) {
	own := p.token != "" && strings.EqualFold(leadingToken(value), p.token)
	everyone := firstWord(value) == "*"
	p.named = p.named || own
	p.group.add(own, everyone)
	p.paced.add(own, everyone)
}

func (p *parser) addRule(value string, allow bool) {
	p.group.closed, p.paced.closed = true, true
	if r := p.rulesFor(p.group); r != nil && value != "" {
		r.rules = append(r.rules, newRule(value, allow))
	}
}

func (p *parser) addDelay(d time.Duration) {
	p.paced.closed = true
	if r := p.rulesFor(p.paced); r != nil {
		r.delay = max(r.delay, d)
	}
}

// rulesFor returns nil if the audience is other crawlers.
func (p *parser) rulesFor(a audience) *Rules {
	switch {
	case a.own:
		return &p.own
	case a.everyone:
		return &p.everyone
	}
	return nil
}

// splitLine returns a line's field, in lower case, and its value.
// A line of just two words may lack the colon between them.
func splitLine(line string) (field, value string) {
	line, _, _ = strings.Cut(line, "#")
	field, value, ok := strings.Cut(line, ":")
	if !ok || strings.Contains(field, "/") { // that colon is part of a path
		words := strings.Fields(line)
		if len(words) != 2 {
			return "", ""
		}
		field, value = words[0], words[1]
	}
	return strings.ToLower(strings.TrimSpace(field)), strings.TrimSpace(value)
}

func firstWord(s string) string {
	for word := range strings.FieldsSeq(s) {
		return word
	}
	return ""
}
