package compare

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/polite/polite/bench/rivals"
	"github.com/polite/polite/internal/testprog"
)

// A contender is one column of the table.
type contender struct {
	name  string
	build func(http.RoundTripper, rivals.Settings) http.RoundTripper
	// oneHost is set where limits are not kept apart by host, so that each host needs a stack of its own.
	oneHost bool
}

var contenders = []contender{
	{"polite", rivals.Polite, false},
	{"go-retryablehttp", rivals.Retryable, false},
	{"failsafe-go", rivals.Failsafe, true},
	{"By hand", rivals.ByHand, true},
}

func (c contender) client(base http.RoundTripper, s rivals.Settings) *http.Client {
	return &http.Client{Transport: c.build(base, s)}
}

// A cell is one result, and whether it is what polite promises.
type cell struct {
	row, text string
	ok        bool
}

func atMost(row string, got, limit int) cell { return cell{row, fmt.Sprint(got), got <= limit} }

// shown is a result about which polite promises nothing.
func shown(row, text string) cell { return cell{row, text, true} }

func yes(row string, ok bool) cell {
	if ok {
		return cell{row, "yes", true}
	}
	return cell{row, "no", false}
}

// A scenario measures one contender, and gives the same rows for each.
type scenario func(*testing.T, contender) []cell

// simulated runs s on synctest's clock.
func simulated(s scenario) scenario {
	return func(t *testing.T, c contender) (cells []cell) {
		synctest.Test(t, func(t *testing.T) { cells = s(t, c) })
		return cells
	}
}

func TestSideBySide(t *testing.T) {
	scenarios := []scenario{
		simulated(deadHost), simulated(deadHostWithLimits), simulated(unknownLimit), simulated(unknownLimitWithOneSlot),
		simulated(knownLimit), simulated(stall), simulated(dayLongWait), simulated(skewedDate), simulated(droppedPost),
		simulated(slowBodies), bytesAHost,
	}
	if testprog.IsLong() {
		scenarios = append(scenarios, upload)
	}
	var table strings.Builder
	line := func(texts []string) { table.WriteString("| " + strings.Join(texts, " | ") + " |\n") }
	head := []string{"Scenario"}
	for _, c := range contenders {
		head = append(head, c.name)
	}
	line(head)
	table.WriteString(strings.Repeat("|---", len(head)) + "|\n")
	for _, s := range scenarios {
		var columns [][]cell
		for _, c := range contenders {
			columns = append(columns, s(t, c))
		}
		for i, ours := range columns[0] {
			if !ours.ok {
				t.Errorf("polite falls short: %s: %s", ours.row, ours.text)
			}
			texts := []string{ours.row}
			for _, column := range columns {
				texts = append(texts, column[i].text)
			}
			line(texts)
		}
	}
	fmt.Print(table.String())
}
