# ZeRO-3 set up by the launcher, in place of `--deepspeed FILE`. Start it from the folder that holds examples/.
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
num_machines: 1
num_processes: 2
main_process_ip: 127.0.0.1
deepspeed_config:
  deepspeed_config_file: examples/deepspeed/zero3.json
  zero3_init_flag: true
