package policyfile

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxDepth = 64
	// maxExpanded bounds a document with its aliases written out, where a node counts as nodeSize and its text.
	maxExpanded = 4 * maxFileSize
	nodeSize    = 16
)

// document returns the root of the file's one document, or nil. The tree is
// small enough to walk, aliases included.
func (f *faults) document(data []byte) *yaml.Node {
	if len(data) > maxFileSize {
		f.add(place{}, "the file is over 8 MiB: move what rules share into default or a wildcard rule")
		return nil
	}
	text, ok := f.plainText(data)
	if !ok {
		return nil
	}
	root, ok := jsonTree(text)
	if !ok {
		root = f.yamlTree(text)
	}
	if room := maxExpanded; root == nil || !f.fits(root, maxDepth, &room) {
		return nil
	}
	return root
}

// plainText returns data as UTF-8 with LF line ends and no byte-order mark.
func (f *faults) plainText(data []byte) ([]byte, bool) {
	// Without a mark, UTF-16 shows in the zero byte of the first character, which is ASCII.
	var unmarked transform.Transformer = transform.Nop
	if i := bytes.IndexByte(data, 0); i == 0 {
		unmarked = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM).NewDecoder()
	} else if i == 1 {
		unmarked = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked), data)
	if err != nil {
		f.add(place{}, "%v: save the file as UTF-8", err)
		return nil, false
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
	text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	n := 0
	for line := range bytes.Lines(text) {
		if n++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			f.add(place{line: n}, "the text is neither UTF-8 nor UTF-16: save the file as UTF-8")
			return nil, false
		}
	}
	return text, true
}

func (f *faults) yamlTree(text []byte) *yaml.Node {
	docs, err := yamlDocuments(text)
	if err != nil && !strings.Contains(err.Error(), "max depth") {
		if quoted, changed := f.quoteHosts(text); changed {
			docs, err = yamlDocuments(quoted) // so that the other faults are found too
		}
	}
	switch {
	case err != nil:
		f.addSyntax(err, text)
	case len(docs) == 0:
		f.add(place{}, "the file is empty: write {} to use the defaults")
	case len(docs) > 1:
		f.add(place{line: docs[1].Line}, "a second YAML document starts here: remove the --- and merge the two")
	default:
		return docs[0]
	}
	return nil
}

// yamlDocuments returns the roots of the first two documents that are not blank.
func yamlDocuments(text []byte) (docs []*yaml.Node, err error) {
	dec := yaml.NewDecoder(bytes.NewReader(text))
	for len(docs) < 2 {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		for _, root := range doc.Content {
			if root.Kind != yaml.ScalarNode || root.Value != "" {
				docs = append(docs, root)
			}
		}
	}
	return docs, nil
}

// bareHost matches a key that starts with a wildcard or an IPv6 address and has no quotes.
var bareHost = regexp.MustCompile(`(^\s*|[{,]\s*)((?:\*|\*\.[^\s"',]*|\[[[:xdigit:].]*:[[:xdigit:]:.]*\][^\s"',]*))(\s*:(?:\s|$))`)

// quoteHosts reports the host keys that need quotes, and returns the text with them added.
func (f *faults) quoteHosts(text []byte) (quoted []byte, changed bool) {
	n := 0
	for line := range bytes.Lines(text) {
		n++
		if bytes.ContainsAny(line, "*[") && !bytes.HasPrefix(bytes.TrimSpace(line), []byte("#")) {
			for _, m := range bareHost.FindAllSubmatch(line, maxFaults) {
				key := redact(string(m[2]))
				f.add(place{n, "hosts"}, "YAML reads a leading * as an alias and a [ as a list: quote it, as in %q", key)
				changed = true
			}
			line = bareHost.ReplaceAll(line, []byte(`$1'$2'$3`))
		}
		quoted = append(quoted, line...)
	}
	return quoted, changed
}

func (f *faults) addSyntax(err error, text []byte) {
	e, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		f.add(place{}, "not valid YAML or JSON: %s", redact(err.Error()))
		return
	}
	var line []byte
	lines := bytes.SplitN(text, []byte("\n"), e.Mark.Line+1)
	if e.Mark.Line > 0 && e.Mark.Line <= len(lines) {
		line = lines[e.Mark.Line-1]
	}
	cure := "check the indentation, quotes, commas and brackets here and just above"
	switch {
	case strings.Contains(e.Message, "max depth"):
		cure = "the nesting is far too deep for a policy"
	case strings.Contains(e.Message, "anchor"):
		cure = "define the &anchor above its alias, or if this is text, quote it"
	case bytes.HasPrefix(line, []byte("```")):
		cure = "remove the Markdown fence"
	case bytes.ContainsRune(bytes.Join(lines[:min(len(lines), e.Mark.Line)], nil), '\u00a0'):
		cure = "replace the no-break spaces here or above with plain ones"
	case bytes.HasPrefix(bytes.TrimLeft(line, " "), []byte("\t")) && !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")):
		cure = "indent YAML with spaces, not tabs"
	}
	f.add(place{line: e.Mark.Line}, "not valid YAML or JSON (%s): %s", redact(e.Message), cure)
}

// fits reports whether n, with its aliases written out, is within depth and room, which it uses up.
func (f *faults) fits(n *yaml.Node, depth int, room *int) bool {
	*room -= nodeSize + len(n.Value)
	switch {
	case depth == 0:
		f.add(place{line: n.Line}, "nesting or aliases go over %d levels deep: flatten them, and let no anchor hold its own alias", maxDepth)
		return false
	case *room < 0:
		f.add(place{line: n.Line}, "the file holds too many values, counting those behind aliases: move what rules share into default or a wildcard rule")
		return false
	case n.Alias != nil:
		return f.fits(n.Alias, depth-1, room)
	case n.Style&yaml.TaggedStyle != 0 && !coreTag.MatchString(n.Tag):
		f.add(place{line: n.Line}, "the tag %q is not supported: write the value itself, in quotes if it starts with !", redact(n.Tag))
		return false
	}
	for _, child := range n.Content {
		if !f.fits(child, depth-1, room) {
			return false
		}
	}
	return true
}

var coreTag = regexp.MustCompile(`^!!(str|int|float|bool|null|map|seq|merge)$`)
