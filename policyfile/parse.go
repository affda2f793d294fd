// Package policyfile reads a [polite.Config] from a YAML or JSON file.
//
//	default:
//	  concurrency: 3
//	  timeout: {connect: 5s, read: off}
//	hosts:
//	  api.github.com:
//	    rate: 5000/h
//	    limits: [900 points/min, {max: 100, scope: client}]
//	    split_by: [Authorization]
//	  "*.example.org":
//	    preset: crawler
//	    user_agent: mybot/1.0 (+https://example.com/bot)
//
// The top-level keys are default, hosts and max_hosts. A policy has each data
// field of [polite.Policy] under its snake_case name. A key that is left out
// inherits, and off lifts a limit. The file schema.json beside this package
// describes the format to editors; a JSON file may name it under $schema.
package policyfile

import (
	"fmt"
	"io"
	"os"

	"github.com/polite/polite"
)

const maxFileSize = 8 << 20

// Parse reads a policy file of up to 8 MiB, in UTF-8 or UTF-16. The result is
// one that [polite.NewTransport] accepts, with the keys of Hosts in lower case
// and without a scheme. The error lists each fault with its line and key.
func Parse(data []byte) (polite.Config, error) { return parseNamed("", data) }

// Load reads the file at path as [Parse] does, and names it in errors.
func Load(path string) (polite.Config, error) {
	data, err := readFile(path)
	if err != nil {
		return polite.Config{}, err
	}
	return parseNamed(path, data)
}

// readFile stops just past the limit, which is enough for parseNamed to refuse the file.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("policyfile: %w", err)
	}
	defer func() { _ = f.Close() }() // it was only read
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, fmt.Errorf("policyfile: %w", err)
	}
	return data, nil
}

func parseNamed(file string, data []byte) (polite.Config, error) {
	d := decoder{places: map[ruleField]place{}}
	var cfg polite.Config
	if root := d.document(data); root != nil {
		cfg = d.config(root)
		d.checkWhole(cfg)
	}
	if err := d.err(file); err != nil {
		return polite.Config{}, err
	}
	return cfg, nil
}
