package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/tidemark-stream/tidemark/internal/base/variables"
)

// A yamlFile is a job file or a file of flags, and the faults that have been found in it.
type yamlFile struct {
	path   string
	source []string
	faults []lineFault
	// merging has the mappings that settingsOf is within, and settings its answers, without which nested merges take exponential time.
	merging  []*yaml.Node
	settings map[*yaml.Node][]setting
}

type lineFault struct {
	line int
	text string
}

// refuse tells of a fault once, though every report may inherit it.
func (f *yamlFile) refuse(line int, format string, args ...any) {
	found := lineFault{line, fmt.Sprintf(format, args...)}
	if !slices.Contains(f.faults, found) {
		f.faults = append(f.faults, found)
	}
}

// err gives all the faults, each with its line.
func (f *yamlFile) err() error {
	slices.SortStableFunc(f.faults, func(a, b lineFault) int { return a.line - b.line })
	var all []error
	for _, found := range f.faults {
		all = append(all, fmt.Errorf("%s:%d: %s", f.path, found.line, found.text))
	}
	return errors.Join(all...)
}

// lineBreaks are those by which YAML counts lines.
var lineBreaks = regexp.MustCompile(`\r\n|[\r\n\x{85}\x{2028}\x{2029}]`)

// parse gives the file's one document with its variables expanded, or nil if it has none. It refuses what YAML would
// silently read as something else than was meant.
func (f *yamlFile) parse(data []byte) (root *yaml.Node, _ error) {
	if !utf8.Valid(data) {
		return nil, fmt.Errorf("%s is not text in UTF-8", f.path)
	}
	f.settings = map[*yaml.Node][]setting{}
	f.source = lineBreaks.Split(strings.TrimPrefix(string(data), "\ufeff"), -1)
	for decoder := yaml.NewDecoder(bytes.NewReader(data)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return root, f.err()
		case err != nil:
			return nil, f.syntaxError(err)
		case document.Content[0].Tag == "!!null":
		case root != nil:
			f.refuse(document.Line, "a second document starts here, and a file holds only one; take out the ---, or give each a file of its own")
		default:
			root = document.Content[0]
			f.visit(root, false)
		}
	}
}

var (
	syntaxErrorLine = regexp.MustCompile(`^line (\d+): `)
	// The library counts lines from 0 in these errors, which are its parser's and not its scanner's.
	parserError = regexp.MustCompile(`did not find expected (key|node content|'-'|',' or|<document)`)
)

func (f *yamlFile) syntaxError(err error) error {
	where, text := f.path, strings.TrimPrefix(err.Error(), "yaml: ")
	if match := syntaxErrorLine.FindStringSubmatch(text); match != nil {
		line, _ := strconv.Atoi(match[1]) // It is digits.
		if parserError.MatchString(text) {
			line++
		}
		where, text = fmt.Sprint(f.path, ":", line), strings.TrimPrefix(text, match[0])
	}
	return fmt.Errorf("%s: this is not valid YAML: %s\nput a value in quotes if it starts with a sign such as ! or *, or has ${NAME} or a comma within [ ] or { }", where, text)
}

func (f *yamlFile) visit(node *yaml.Node, isName bool) {
	if f.hasTag(node) {
		f.refuse(node.Line, "YAML takes a leading ! for a tag, and drops it; put the whole value in quotes, as in '!bot'")
	}
	for i, child := range node.Content {
		f.visit(child, node.Kind == yaml.MappingNode && i%2 == 0)
	}
	if node.Kind != yaml.ScalarNode || isName {
		return
	}
	if node.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 { // Its last line end would be part of a name or a value to compare.
		node.Value = strings.TrimRight(node.Value, "\n")
	}
	if strings.HasPrefix(node.Value, "~/") {
		f.refuse(node.Line, "only a shell takes ~ for the home folder; write ${HOME}")
	}
	expanded, faults := variables.Expand(node.Value)
	node.Value = expanded
	for _, err := range faults {
		f.refuse(node.Line, "%v", err)
	}
}

var leadingTag = regexp.MustCompile(`^(&\S+\s+)?!`)

// hasTag looks at the source, because the parser leaves no trace of a bare !. It allows !!str, which changes nothing.
func (f *yamlFile) hasTag(node *yaml.Node) bool {
	if node.Style&yaml.TaggedStyle != 0 {
		return node.Tag != "!!str"
	}
	if node.Kind != yaml.ScalarNode || node.Line > len(f.source) {
		return false
	}
	line := []rune(f.source[node.Line-1])
	return leadingTag.MatchString(string(line[min(node.Column-1, len(line)):]))
}

// quotedValue finds a condition whose value is in quotes, which a shell would have taken off.
var quotedValue = regexp.MustCompile(`^([^=]*=+\s*)(?:"(.*)"|'(.*)')\s*$`)

func checkCondition(text string) error {
	parts := quotedValue.FindStringSubmatch(text)
	if parts == nil {
		return nil
	}
	return fmt.Errorf("where: the quotes would be part of the value; write %s, or use filter for a value that has quotes", parts[1]+parts[2]+parts[3])
}

// A setting is one NAME: VALUE of the file.
type setting struct{ name, value *yaml.Node }

// settingsOf gives a mapping's own settings, and then those that << merges in and it doesn't have.
func (f *yamlFile) settingsOf(node *yaml.Node, what string) (all []setting) {
	node = cmp.Or(node.Alias, node)
	switch {
	case node.Kind != yaml.MappingNode && node.Tag != "!!null":
		f.refuse(node.Line, "%s must be lines of NAME: VALUE", what)
		return nil
	case slices.Contains(f.merging, node):
		f.refuse(node.Line, "these settings are merged into themselves")
		return nil
	}
	if known, found := f.settings[node]; found {
		return slices.Clone(known)
	}
	f.merging = append(f.merging, node)
	defer func() { f.merging = f.merging[:len(f.merging)-1] }()
	has := func(name *yaml.Node) bool {
		return slices.ContainsFunc(all, func(s setting) bool { return s.name.Value == name.Value })
	}
	var merged []setting
	for pair := range slices.Chunk(node.Content, 2) {
		switch {
		case pair[0].Tag == "!!merge":
			for _, item := range itemsOf(pair[1]) {
				merged = append(merged, f.settingsOf(item, "what << merges in")...)
			}
		case has(pair[0]):
			f.refuse(pair[0].Line, "%s is given twice", pair[0].Value)
		default:
			all = append(all, setting{pair[0], pair[1]})
		}
	}
	for _, s := range merged {
		if !has(s.name) {
			all = append(all, s)
		}
	}
	f.settings[node] = slices.Clone(all)
	return all
}
