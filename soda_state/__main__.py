from soda_state.cli import main

main()
