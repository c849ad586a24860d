package main

func Example() {
	main()
	// Output:
	// prompt       model         queue     first token  per token  end to end
	// 120 tokens   simulated-1b  0.0 ms    36.8 ms      4.7 ms     221.7 ms
	// 120 tokens   simulated-8b  0.0 ms    178.8 ms     18.8 ms    910.4 ms
	// 900 tokens   simulated-1b  0.0 ms    36.8 ms      4.2 ms     865.6 ms
	// 900 tokens   simulated-8b  0.0 ms    178.8 ms     15.8 ms    3331.7 ms
	// 6000 tokens  simulated-1b  0.0 ms    66.6 ms      4.1 ms     165.2 ms
	// 6000 tokens  simulated-8b  0.0 ms    323.1 ms     15.6 ms    697.6 ms
	// 300 tokens   simulated-1b  36.8 ms   66.6 ms      4.0 ms     548.1 ms
	// 300 tokens   simulated-8b  178.8 ms  323.1 ms     15.3 ms    2138.5 ms
	//
	// model         steps  steps with one request  tokens generated
	// simulated-1b  200    79                      385
	// simulated-8b  200    79                      385
}
