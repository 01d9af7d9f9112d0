# DDP on the GPUs of one machine. Flags of `accelerate launch`, such as --num_processes, override these values.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
