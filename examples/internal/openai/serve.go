package openai

import (
	"context"
	"fmt"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// shutdownGrace is how long open requests may take once it is time to stop.
const shutdownGrace = 5 * time.Second

// Routes returns the API of a server whose one model answers with complete.
func Routes(model string, complete http.HandlerFunc) *http.ServeMux {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/completions", complete)
	mux.HandleFunc("POST "+ChatPath, complete)
	mux.HandleFunc("GET /health", func(http.ResponseWriter, *http.Request) {})
	mux.HandleFunc("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) {
		writeJSON(w, http.StatusOK, object{"object": "list", "data": []object{{"id": model, "object": "model", "owned_by": "otelllm"}}})
	})
	return mux
}

// A Server is a model's API, its recorder and the loop that runs its steps. The
// recorder shows every client's ids, so it has an address of its own.
type Server struct {
	Name                  string
	API, Recorder         http.Handler
	APIAddr, RecorderAddr string
	Steps                 func(context.Context)
}

// Serve runs until ctx ends, and then gives open requests a while to finish.
func (s Server) Serve(ctx context.Context) error {
	api, err := net.Listen("tcp", s.APIAddr)
	if err != nil {
		return err
	}
	recorder, err := net.Listen("tcp", s.RecorderAddr)
	if err != nil {
		return err
	}
	fmt.Printf("serving %s at http://%s\nwatch it with: otelllm top %s\n", s.Name, api.Addr(), recorder.Addr())

	var loop sync.WaitGroup
	defer loop.Wait()
	stepping, stopStepping := context.WithCancel(context.WithoutCancel(ctx))
	defer stopStepping()
	loop.Go(func() { s.Steps(stepping) })

	web := &http.Server{Handler: s.API, ReadHeaderTimeout: 10 * time.Second}
	defer web.Close()
	debug := &http.Server{Handler: s.Recorder, ReadHeaderTimeout: 10 * time.Second}
	defer debug.Close()
	failed := make(chan error, 2)
	go func() { failed <- web.Serve(api) }()
	go func() { failed <- debug.Serve(recorder) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	drain, cancel := context.WithTimeout(stepping, shutdownGrace)
	defer cancel()
	if web.Shutdown(drain) != nil {
		log.Print("cutting off the requests that are still open")
	}
	return nil
}
