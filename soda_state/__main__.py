from soda_state.interfaces.cli import main

main()
