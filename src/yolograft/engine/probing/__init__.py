"""Running a network to learn about it: its rows' outputs, FLOPs, structural faults and exports."""
