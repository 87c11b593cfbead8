"""What every step shares: compiling a request, the model call, the toolbox and the receipts."""
