"""Where markers go: policies, planners, the gate and strategies. No I/O."""
