"""The penalised GEV problem, its solvers and its path."""
