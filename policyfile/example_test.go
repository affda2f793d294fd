package policyfile_test

import (
	"fmt"

	"github.com/polite/polite/policyfile"
)

func ExampleParse() {
	cfg, err := policyfile.Parse([]byte(`
hosts:
  https://API.example.com/:
    rate: 120/min
    retry: {base_delay: 500 ms}
`))
	p := cfg.Hosts["api.example.com"]
	fmt.Println(p.Rate, p.Retry.BaseDelay, err)

	_, err = policyfile.Parse([]byte("default:\n  concurency: 3\n  max_wait: 30\n"))
	fmt.Println(err)
	// Output:
	// 2 500ms <nil>
	// policyfile: line 2: default.concurency: unknown key: did you mean concurrency?
	// policyfile: line 3: default.max_wait: "30" has no unit: write as in 500ms, 30s, 5m, 2h or 1d
}
