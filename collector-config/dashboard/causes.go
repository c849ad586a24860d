package main

// delay leaves out what a request would have taken alone.
const delay = `cause!="own"`

func causes() row {
	return row{"Why requests are slow", []panel{
		perRequest("Delay by cause", "cause", "otelllm_request_cause_seconds_total",
			"What the mean request lost, beyond the time that it would have taken alone. It is counted when the request ends.", delay),
		perRequest("Delay of the first token by cause", "cause", "otelllm_first_token_cause_seconds_total",
			"The same, up to the first output.", delay),
		perRequest("Delay by reason", "reason", "otelllm_request_cause_seconds_total",
			"What lay behind the mean request's delay, where that is known, such as the garbage collector.", `reason!=""`),
		{
			title: "Time in steps", unit: "percentunit",
			description: "The share of the time in which an engine was running a step. Only for engines that report steps.",
			queries: []query{
				{legend: "busiest engine", expr: "max(" + busyByEngine + ")"},
				{legend: "mean", expr: "avg(" + busyByEngine + ")"},
			},
		},
	}}
}

// An engine whose spans go to several gateways has a series from each.
var busyByEngine = rateBy("instance, model_name, engine", "otelllm_busy_seconds_total")

func cache() row {
	const missed = "otelllm_cache_missed_tokens_total"
	hits, sought := rate("vllm:prefix_cache_hits_total"), rate("vllm:prefix_cache_queries_total")
	ofTenant := func(tokens string) string { return rateBy("tenant", "otelllm_tenant_"+tokens+"_tokens_total") }
	return row{"Prefix cache", []panel{
		{
			title: "Prefix cache hit rate", unit: "percentunit",
			description: "Tokens found, of those looked up, and the rate if nothing had been missed. That needs fingerprints.",
			queries: []query{
				{legend: "hit rate", expr: hits + " / " + sought},
				{legend: "possible", expr: "clamp_max((" + hits + " + " + rate(missed) + ") / " + sought + ", 1)"},
			},
		},
		{
			title: "Hit rate by tenant", unit: "percentunit",
			description: "The same for each tenant's requests that ended. Needs tenants.",
			queries: []query{
				{legend: "{{tenant}}", expr: ofTenant("cached") + " / " + ofTenant("prompt")},
				{legend: "{{tenant}}, possible", expr: "(" + ofTenant("cached") + " + " + ofTenant("missed") + ") / " + ofTenant("prompt")},
			},
		},
		rates("Missed tokens by reason", "short", "reason", missed,
			"Tokens a second that were computed although a cache could have held them. Delay by reason has their time. Needs fingerprints."),
	}}
}

func tenants() row {
	return row{"Tenants", []panel{
		rates("Delay caused by tenant", "s", "tenant", "otelllm_tenant_delay_caused_seconds_total",
			"Seconds that requests lost each second, by the tenant that had the largest hand in it. Needs tenants."),
		{
			title: "Delay suffered by tenant", unit: "s",
			description: "What each tenant's mean request lost. Needs tenants.",
			queries: []query{{
				legend: "{{tenant}}",
				expr:   rateBy("tenant", "otelllm_tenant_delay_suffered_seconds_total") + " / " + rateBy("tenant", "otelllm_tenant_requests_total"),
			}},
		},
		rates("Engine time by tenant", "short", "tenant", "otelllm_tenant_engine_seconds_total",
			"How many engines each tenant keeps busy, by its requests' share of their steps. Needs tenants."),
	}}
}
