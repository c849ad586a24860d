package spans

// A Reason says what lay behind a cause, such as what the engine was doing during a
// stall. It is a label value. An engine may give reasons of its own.
type Reason string

// The usual reasons for a stall or a slowdown.
const (
	ReasonGC             Reason = "gc"
	ReasonCompile        Reason = "compile"
	ReasonEncoder        Reason = "encoder"
	ReasonGrammar        Reason = "grammar"
	ReasonAdapterLoad    Reason = "adapter_load"
	ReasonCPU            Reason = "cpu"
	ReasonDeviceThrottle Reason = "device_throttle"
)

// The reasons for a miss in the prefix cache.
const (
	ReasonEvicted      Reason = "evicted"
	ReasonChanged      Reason = "changed"
	ReasonOtherReplica Reason = "other_replica"
)

// A ReasonInfo is a row of the table of reasons.
type ReasonInfo struct {
	Name Reason
	// Phrase finishes "2 s went to a stall of the engine: …".
	Phrase string
	// Remedy is what an operator can do about it.
	Remedy string
}

var reasonTable = [...]ReasonInfo{
	{ReasonGC, "the garbage collector", "Freeze the heap after start-up (gc.freeze in Python), or keep fewer objects alive."},
	{ReasonCompile, "compiling a kernel", "Warm the engine up with the shapes that it will serve, and keep the compiler's cache on a volume."},
	{ReasonEncoder, "encoding an image or other media", "Limit the size and number of a request's media, or run the encoder apart."},
	{ReasonGrammar, "computing a grammar's mask", "Simplify the schema, or try another backend for structured outputs."},
	{ReasonAdapterLoad, "loading an adapter", "Keep more adapters in memory, or route each adapter to its own replicas."},
	{ReasonCPU, "the container's CPU quota", "Raise or remove the CPU limit, or run fewer threads."},
	{ReasonDeviceThrottle, "a throttled device", "Check the device's temperature and power limit."},
	{ReasonEvicted, "the prefix had been evicted", "Give the cache more memory, offload it to the CPU, or give the tenant that floods it its own replicas."},
	{ReasonChanged, "the prompt changed", "Move what varies, such as the time of day, to the end of the prompt."},
	{ReasonOtherReplica, "the prefix was on another replica", "Route the turns of a session to one replica, or route by prefix."},
}

// Info returns the reason's row. An engine's own reason has its name for a phrase.
func (r Reason) Info() ReasonInfo {
	for _, row := range reasonTable {
		if row.Name == r {
			return row
		}
	}
	return ReasonInfo{Name: r, Phrase: string(r)}
}
