package plan

// A Kind is one of the jobs.
type Kind int

// The kinds.
const (
	Window Kind = iota
	Incremental
	Live
	Advise
	Estimate
)

// A Source is what a job reads.
type Source int

// The sources. All but Files are a live job's.
const (
	Files Source = iota
	FollowedFiles
	Topics
	Subscriptions
)

// A Mode is how a job is to run. The zero value is the window job, on files, in this process.
type Mode struct {
	Kind   Kind
	Source Source
	// Endless says that a live job has no --until.
	Endless bool
	// Cluster names the runner if its workers are other processes. Detached says that the command doesn't wait for the job.
	Cluster  string
	Detached bool
	// Early names further fields that are read before any join: an incremental run's session and times.
	Early []string
	// Given says which flags are set, of those that decide no result and so aren't among the settings.
	Given map[string]bool
}

func (m Mode) always() bool        { return true }
func (m Mode) live() bool          { return m.Kind == Live }
func (m Mode) incremental() bool   { return m.Kind == Incremental }
func (m Mode) estimate() bool      { return m.Kind == Estimate }
func (m Mode) needsWindow() bool   { return m.Kind != Incremental && m.Kind != Advise }
func (m Mode) mayLackWindow() bool { return !m.needsWindow() }
func (m Mode) messages() bool      { return m.Source == Topics || m.Source == Subscriptions }
func (m Mode) followed() bool      { return m.Source == FollowedFiles }
func (m Mode) endless() bool       { return m.Endless }
func (m Mode) detached() bool      { return m.Detached }
func (m Mode) cluster() bool       { return m.Cluster != "" }

func (m Mode) liveOnDataflow() bool { return m.live() && m.Cluster == "dataflow" }

// serviceWatermark holds where Dataflow reads the source itself.
func (m Mode) serviceWatermark() bool { return m.liveOnDataflow() && m.Source != Topics }
