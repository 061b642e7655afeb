title: Figures
include: [figure5, figure2, cond_prior, figure1]
