package policyfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v4"
)

// The first two match strings too, so that nothing is found inside one. They
// take an unclosed string or comment to the end, which keeps the search linear.
var (
	jsonComment   = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|(?://|#).*|/\*(?s:.*?)(?:\*/|$)`)
	trailingComma = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|,\s*[}\]]`)
	jsonStart     = regexp.MustCompile(`^\s*(?:\{\s*["/]|/[/*])`)
)

// jsonTree reads text if it is JSON, perhaps with comments and trailing commas.
// The YAML parser cannot do that job: it refuses some of JSON's escapes and tabs.
func jsonTree(text []byte) (*yaml.Node, bool) {
	if !json.Valid(text) {
		if !jsonStart.Match(text) {
			return nil, false
		}
		text = jsonComment.ReplaceAllFunc(text, func(m []byte) []byte {
			if m[0] == '"' || bytes.HasPrefix(m, []byte("/*")) && !bytes.HasSuffix(m, []byte("*/")) {
				return m
			}
			return append([]byte(" "), bytes.Repeat([]byte("\n"), bytes.Count(m, []byte("\n")))...)
		})
		text = trailingComma.ReplaceAllFunc(text, func(m []byte) []byte { return bytes.TrimPrefix(m, []byte(",")) })
		if !json.Valid(text) {
			return nil, false
		}
	}
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	var top yaml.Node
	open := []*yaml.Node{&top}
	// Past this many nodes the tree is refused anyway, so the rest need not be built.
	for line, read, nodes := 1, int64(0), 0; nodes*nodeSize <= maxExpanded; {
		token, err := dec.Token()
		if err != nil { // the end, since the text is valid
			break
		}
		line += bytes.Count(text[read:dec.InputOffset()], []byte("\n"))
		read = dec.InputOffset()
		n, parent := &yaml.Node{Kind: yaml.ScalarNode, Line: line}, open[len(open)-1]
		switch token {
		case json.Delim('}'), json.Delim(']'):
			open = open[:len(open)-1]
			continue
		case json.Delim('{'):
			n.Kind, open = yaml.MappingNode, append(open, n)
		case json.Delim('['):
			n.Kind, open = yaml.SequenceNode, append(open, n)
		case nil:
			n.Tag = "!!null"
		default:
			n.Value = fmt.Sprint(token)
		}
		parent.Content = append(parent.Content, n)
		nodes++
	}
	return top.Content[0], true
}
