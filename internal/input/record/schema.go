package record

import (
	"cmp"
	"errors"
	"slices"

	"github.com/tidemark-stream/tidemark/eventtime"
	"github.com/tidemark-stream/tidemark/internal/aggregate"
	"github.com/tidemark-stream/tidemark/internal/base/expression"
	"github.com/tidemark-stream/tidemark/internal/input/source"
	"github.com/tidemark-stream/tidemark/internal/settings"
	"github.com/tidemark-stream/tidemark/internal/timetext"
)

// A schema is which fields a spec reads, and for what. It numbers them: the computed ones from 0, and then the
// record's own. The order of those is part of what a folder remembers of a join's table, so it must not change.
type schema struct {
	// Fields is the record's own fields, which a batch must have.
	Fields []string
	// Joins has one for each of the spec's.
	Joins []Join

	spec     Spec
	computed []computedField
	// operands is the own fields that expressions read, and optional those whose absence the job provides for.
	// providedFor is optional as it was before the joins added their fields.
	operands, optional, providedFor []string
	sources                         settings.Sources
	timeFields                      expression.TimeFields

	time, arrival, sent *timeField
	further, versions   []*timeField
	// group is -1 unless a field has a watermark for each value.
	group             int
	ids, keys, labels []int
	filters           []filter
	matches           []match
	deleted           *condition
	set               *aggregate.Set
	// kept is the own fields that a stored event has, and keptNames those with the fields of its matches.
	kept      []int
	keptNames []string
	inputs    []input
}

// A computedField is joined if it reads a join. The same goes for conditions, matches and inputs.
type computedField struct {
	name string
	*expression.Column
	joined bool
}

// A scope lets an expression see the first so many computed fields.
type scope struct {
	*schema
	visible int
}

func (s scope) Computes(name string) bool {
	at := s.computedAt(name)
	return at >= 0 && at < s.visible
}

func (s scope) Field(name string, optional bool) int {
	if s.Computes(name) {
		return s.computedAt(name)
	}
	if optional && !slices.Contains(s.Fields, name) {
		s.optional = append(s.optional, name)
	}
	s.operands = append(s.operands, name)
	return s.ownField(name)
}

// NewProjection makes a Projection, which is for one goroutine.
func NewProjection(spec Spec) (*Projection, error) {
	set, setErr := settings.SetOf(spec.Reading)
	conditions, whereErr := spec.Conditions()
	zone, zoneErr := timetext.LoadZone(spec.TimeZone)
	joins, joinErr := settings.JoinsOf(spec.Reading)
	if err := errors.Join(setErr, whereErr, zoneErr, joinErr); err != nil {
		return nil, err
	}
	p := &Projection{Now: spec.Now.Or(eventtime.EndOfTime), Values: set.NewColumns(), clock: newClock(zone, spec.TimeFormat)}
	p.schema = schema{spec: spec, set: set, inputs: inputsOf(set), group: -1, sources: settings.SourcesOf(spec.Reading)}
	p.timeFields = timeFieldsOf(spec, p.inputs, joins)
	p.program = expression.NewProgram(ownColumns{p}, p.operandNumber, newZonedClocks(spec.Reading, spec.UnitBySize))
	for _, field := range spec.Fields {
		name, _ := settings.SplitField(field)
		p.computed = append(p.computed, computedField{name: name})
	}
	p.time, p.arrival, p.sent = p.timeField(spec.Time), p.timeField(spec.Arrival), p.timeField(spec.Sent)
	for _, name := range spec.Times {
		p.further = append(p.further, p.timeField(name))
	}
	if err := p.compile(); err != nil {
		return nil, err
	}
	p.keys, p.labels = p.fields(spec.Keys), p.fields(spec.Labels)
	p.fields(slices.Concat(spec.Numbers, spec.Picked))
	for _, name := range spec.VersionFields() {
		p.versions = append(p.versions, p.timeField(name))
	}
	for i := range p.inputs {
		p.inputs[i].field = p.field(p.inputs[i].Field)
	}
	for _, condition := range conditions {
		p.addMatch(condition)
	}
	if spec.ID != "" {
		p.ids = p.fields(append([]string{spec.ID}, spec.MoreIDs...))
	}
	if spec.WatermarkPer != settings.PerFile {
		p.group = p.field(spec.WatermarkPer)
	}
	for _, name := range spec.StoredFields {
		scope{&p.schema, 0}.Field(name, true)
	}
	p.providedFor = slices.Clone(p.optional)
	p.addJoins(joins)
	p.makeColumns()
	return p, nil
}

// compile prepares the computed fields, the filters and the aggregates' conditions.
func (p *Projection) compile() error {
	for i, field := range p.spec.Fields {
		name, text := settings.SplitField(field)
		column, err := p.program.Define(name, text, scope{&p.schema, i})
		if err != nil {
			return err
		}
		p.computed[i].Column = column
	}
	var faults []error
	compile := func(text string) *condition {
		if text == "" {
			return nil
		}
		column, err := p.program.Compile(text, scope{&p.schema, len(p.computed)})
		faults = append(faults, err)
		return &condition{source: text, Column: column}
	}
	for i, text := range slices.Concat(p.spec.Filters, p.spec.ReportFilters) {
		p.filters = append(p.filters, filter{compile(cmp.Or(text, " ")), i >= len(p.spec.Filters)}) // An empty one is a fault.
	}
	p.deleted = compile(p.spec.Deleted)
	for i := range p.inputs {
		p.inputs[i].restriction = compile(p.inputs[i].If)
	}
	return errors.Join(faults...)
}

func (s *schema) computedAt(name string) int {
	return slices.IndexFunc(s.computed, func(field computedField) bool { return field.name == name })
}

// field gives a field's number, or -1 for no name.
func (s *schema) field(name string) int {
	if at := s.computedAt(name); at >= 0 || name == "" {
		return at
	}
	s.optional = slices.DeleteFunc(s.optional, func(optional string) bool { return optional == name })
	return s.ownField(name)
}

func (s *schema) ownField(name string) int {
	if !slices.Contains(s.Fields, name) {
		s.Fields = append(s.Fields, name)
	}
	return len(s.computed) + slices.Index(s.Fields, name)
}

func (s *schema) fields(names []string) (numbers []int) {
	for _, name := range names {
		numbers = append(numbers, s.field(name))
	}
	return numbers
}

func (s *schema) nameOf(field int) string {
	if field < len(s.computed) {
		return s.computed[field].name
	}
	return s.Fields[field-len(s.computed)]
}

// tell says what a field holds, for a message.
func (s *schema) tell(field int, text []byte) string { return s.nameOf(field) + " is " + quote(text) }

// Spec gives the one that it was made of.
func (s *schema) Spec() Spec { return s.spec }

// ProvidesFor reports whether the job does without one of Fields, by ?? or nil.
func (s *schema) ProvidesFor(name string) bool { return slices.Contains(s.optional, name) }

// Wanted is what to look for in a file.
func (s *schema) Wanted() source.Wanted {
	wanted := source.Wanted{Names: s.Fields, Numeric: slices.Concat(s.operands, s.spec.Numbers), Format: s.spec.Format, Records: s.spec.Records, Pattern: s.spec.Pattern}
	for _, input := range s.inputs {
		if input.Form == aggregate.AsNumber && input.Field != "" {
			wanted.Numeric = append(wanted.Numeric, input.Field)
		}
	}
	return wanted
}

// markOf gives the decimal mark of records whose file shows one, or 0.
func (s *schema) markOf(shown byte) byte {
	if s.spec.DecimalMark != "" {
		return s.spec.DecimalMark[0]
	}
	return shown
}
