// Stands for the harness of a design that only cocotb drives: its ports are not known beforehand.

int main() { return 2; }
