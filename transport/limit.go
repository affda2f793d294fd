package transport

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/polite/polite/internal/constraint"
	"github.com/polite/polite/internal/setting"
)

// A Limit is one line of a plan, such as "30,000 tokens a minute for each customer".
type Limit struct {
	// Name is for errors and statistics, and lets a more specific rule replace the limit. It is optional.
	Name string
	// Max is how much may be used. Off removes an inherited limit.
	Max int64
	// Window is such that at most Max is used in any span this long. If it is zero, at most Max is in flight.
	Window time.Duration `off:"no"`
	// Burst, if set, makes the limit a token bucket of this size, which gains Max in each Window.
	Burst int64 `off:"no"`
	// Unit is the key in a call's [Cost] that is counted. If it is empty, attempts are.
	Unit string
	// Scope says which requests are counted together.
	Scope LimitScope `any:"yes"`
}

// A LimitScope says which requests a [Limit] counts together.
type LimitScope int8

// The scopes, from the narrowest to the widest.
const (
	PerTenant LimitScope = iota // each tenant of a host or group; without tenants, the host or group
	PerHost                     // all tenants of a host or group together
	PerDomain                   // all hosts under one registrable domain
	PerIP                       // all hosts at one address
	PerClient                   // everything that the limit's rule matches, in this transport or fleet
)

var scopeNames = [...]string{PerTenant: "tenant", PerHost: "host", PerDomain: "domain", PerIP: "ip", PerClient: "client"}

// String returns tenant, host, domain, ip or client.
func (s LimitScope) String() string {
	if s >= 0 && int(s) < len(scopeNames) {
		return scopeNames[s]
	}
	return "LimitScope(" + strconv.Itoa(int(s)) + ")"
}

var windowNames = map[time.Duration]string{time.Second: "s", time.Minute: "min", time.Hour: "h", 24 * time.Hour: "day"}

// String returns the limit's name or, if it has none, a description such as "30000 tokens/min per host".
func (l Limit) String() string {
	if l.Name != "" {
		return l.Name
	}
	text := strings.TrimSpace(fmt.Sprintf("%d %s", l.Max, l.Unit))
	switch name, ok := windowNames[l.Window]; {
	case ok:
		text += "/" + name
	case l.Window == 0:
		text += " in flight"
	default:
		text += "/" + l.Window.String()
	}
	if l.Scope != PerTenant {
		text += " per " + l.Scope.String()
	}
	return text
}

// maxWindow is the longest Window.
const maxWindow = 10 * 366 * 24 * time.Hour

// checkLimits returns an error for each fault in one rule's limits.
func checkLimits(limits []Limit) (errs []error) {
	seen := map[Limit]int{}
	for i, l := range limits {
		problems := l.problems()
		identity := Limit{Name: l.Name}
		if l.Name == "" {
			identity = Limit{Window: l.Window, Unit: l.Unit, Scope: l.Scope}
		}
		switch twin, ok := seen[identity]; {
		case !ok:
			seen[identity] = i
		case l.Name != "":
			problems = append(problems, fmt.Sprintf("has the same Name as Limits[%d]: rename or remove one", twin))
		default:
			problems = append(problems, fmt.Sprintf("has the same Window, Unit and Scope as Limits[%d]: remove one, or give each a Name", twin))
		}
		for _, problem := range problems {
			errs = append(errs, &setting.FieldError{Field: fmt.Sprintf("Limits[%d]", i), Problem: fmt.Sprintf("(%q) %s", l, problem)})
		}
	}
	return errs
}

func (l Limit) problems() (found []string) {
	add := func(wrong bool, problem string) {
		if wrong {
			found = append(found, problem)
		}
	}
	for _, err := range setting.Check("", l) {
		found = append(found, strings.NewReplacer(", 0 to inherit,", "", "0 to inherit", "leave it out").Replace(err.Error()))
	}
	add(l.Max == 0, "has no Max: give how much may be used, or Off to remove an inherited limit")
	add(max(l.Max, l.Burst) > constraint.MaxCost, "is too large: keep Max and Burst within 10^15, or count in a larger unit")
	add(l.Window > maxWindow, "has too long a Window: give ten years at most")
	add(l.Burst > 0 && l.Window == 0, "has a Burst and no Window: give the time in which Max is refilled, or remove Burst to limit what is in flight")
	add(l.Scope < PerTenant || l.Scope > PerClient, fmt.Sprintf("has the unknown Scope %d: give PerTenant, PerHost, PerDomain, PerIP or PerClient", l.Scope))
	return found
}
